"""Weight products and attention as exporters write them. Expected values are NumPy's."""

import itertools
import subprocess
import sys

from any_numpy import np
from harness import CLINFER, main
from network import Network, NetworkCase
from onnx_wire import model, node, port

RANDOM = np.random.default_rng(5)
LOWEST = np.finfo(np.float32).min


def reals(*shape, dtype=np.float32):
    return (RANDOM.normal(size=shape) / 4).astype(dtype)


class Case(NetworkCase):
    def check(self, expected, nodes, weights, ops=None, tolerance=1e-5, **inputs):
        ports = [port(name, str(x.dtype)) for name, x in inputs.items()]
        path = self.write("model.onnx", model(nodes, ports, ["y"], weights))
        with Network(path, self.platform) as network:
            (y,) = network.run(*inputs.values())
            report = network.report()
            self.assertEqual(report.fallback_count, 0)
            if self.platform != "cpu":
                self.assertEqual(report.cpu_ops, 0)
            elif ops:
                self.assertEqual(report.cpu_ops, ops)
        self.assertEqual(y.shape, expected.shape)
        np.testing.assert_allclose(y, expected, rtol=tolerance, atol=tolerance)


class Products(Case):
    def test_gemm_with_a_constant_on_either_side(self):
        for constant, turn_a, turn_b, alpha, addend, dtype in itertools.product(
            "ab", (0, 1), (0, 1), (1.0, 0.5), [(7,), (13, 1)], (np.float32, np.float16)
        ):
            a, b = reals(13, 5, dtype=dtype), reals(5, 7, dtype=dtype)
            c = reals(*addend, dtype=dtype)
            inputs = {"a": a.T if turn_a else a, "b": b.T if turn_b else b}
            weights = {constant: inputs.pop(constant), "c": c}
            gemm = node("y = Gemm a b c", transA=turn_a, transB=turn_b, alpha=alpha)
            expected = alpha * a.astype(float) @ b + c
            tolerance = np.finfo(dtype).resolution
            self.check(expected, [gemm], weights, tolerance=tolerance, **inputs)

    def test_matmul_of_a_constant_with_vectors_and_stacks(self):
        w = reals(131, 133)  # large enough to stay in the file
        for x in (reals(131), reals(2, 9, 131)):
            self.check(x @ w, [node("y = MatMul x w")], {"w": w}, ops=1, x=x)
        for x in (reals(133), reals(2, 133, 9)):
            self.check(w @ x, [node("y = MatMul w x")], {"w": w}, x=x)
        with self.assertRaisesRegex(ValueError, "shapes do not match"):
            self.check(w, [node("y = MatMul x w")], {"w": w}, x=reals(2, 133))

    def test_stacks_that_broadcast_in_any_way_or_are_empty(self):
        for dtype, (m, k) in itertools.product((np.float32, np.float64), [(2, 3), (0, 3), (2, 0)]):
            a, b = reals(2, 1, 2, m, k, dtype=dtype), reals(3, 1, k, 4, dtype=dtype)
            self.check(a @ b, [node("y = MatMul a b")], {}, a=a, b=b)

    def test_empty_factors_beside_a_constant_or_an_addend(self):
        for (m, k, n), constant, dtype in itertools.product(
            [(0, 4, 5), (3, 0, 5), (3, 4, 0)], "ab", (np.float32, np.float64)
        ):
            a, b, c = (reals(*shape, dtype=dtype) for shape in ((m, k), (k, n), (n,)))
            inputs = {"a": a, "b": b}
            weights = {constant: inputs.pop(constant), "c": c}
            self.check(a @ b, [node("y = MatMul a b")], weights, **inputs)
            for beta in 1.0, 2.0:
                self.check(a @ b + beta * c, [node("y = Gemm a b c", beta=beta)], weights, **inputs)

    def test_a_weight_that_has_other_uses(self):
        w, x = reals(130, 130) / 4, reals(130, 130)
        nodes = [node("same = Identity w"), node("a = MatMul x w"), node("b = MatMul a same")]
        nodes += [node("c = MatMul w b"), node("y = Add c w")]
        self.check(w @ (x @ w @ w) + w, nodes, {"w": w}, x=x)
        nodes = [node("same = Identity w"), node("a = MatMul x w"), node("y = Add a same")]
        self.check(x @ w + w, nodes, {"w": w}, x=x)


class LargeFile(NetworkCase):
    """The program reads a large file in place, where the library would copy it."""

    # From a small process, since a child's peak is at least its parent's size.
    PEAK = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )

    def peak_bytes(self, platform, weights, turned):
        x = expected = reals(3, 1100)
        nodes, stored = [], {}
        for index, w in enumerate(weights):
            nodes.append(node(f"x{index + 1} = Gemm x{index} w{index}", transB=int(turned)))
            stored[f"w{index}"] = w.T if turned else w
            expected = expected @ w
        data = model(nodes, [port("x0", "float32")], [f"x{len(weights)}"], stored)
        np.save(self.folder / "x.npy", x)
        command = [CLINFER, "onnx", "-m", self.write("large.onnx", data), self.folder / "x.npy"]
        command += ["--platform", platform, "--no-cpu-fallback", "--overwrite", "-o", self.folder]
        output = subprocess.check_output([sys.executable, "-c", self.PEAK, *command], env=self.env)
        y = np.load(self.folder / f"x{len(weights)}.npy")
        np.testing.assert_allclose(y, expected, atol=1e-5)
        return int(output.split()[-1])

    def test_a_weight_that_must_be_transposed_is_held_once(self):
        weights = [reals(1100, 1300) / 9, reals(1300, 1100) / 9] * 10
        size = sum(w.nbytes for w in weights)
        for platform in "cpu", "pocl":
            with self.subTest(platform):
                self.peak_bytes(platform, weights[:2], True)  # compiles the kernels
                as_stored = self.peak_bytes(platform, weights, True)
                self.assertLess(self.peak_bytes(platform, weights, False), as_stored + size / 2)


class Attention(Case):
    def test_a_layer_of_attention_is_three_ops(self):
        self.check_layer(LOWEST, ["p = Softmax m"], ops=3)

    def test_a_guard_clears_the_rows_that_see_no_key(self):
        guarded = ["raw = Softmax m", "nan = IsNaN raw", "p = Where nan zero raw"]
        self.check_layer(-np.inf, guarded, ops=5)

    def test_a_guard_hides_no_bad_value(self):
        q, k, v = reals(1, 2, 3, 8), reals(1, 2, 8, 3), reals(1, 2, 3, 8)
        q[0, 0, 1, 0], v[0, 0, 2, 5], v[0, 1, 0, 1] = np.nan, np.nan, np.nan
        nodes = ["s = MatMul q k", "raw = Softmax s", "nan = IsNaN raw", "p = Where nan zero raw"]
        nodes = [*map(node, nodes), node("y = MatMul p v")]
        terms = np.exp(q @ k)
        expected = np.nan_to_num(terms / terms.sum(-1, keepdims=True)) @ v
        self.check(expected, nodes, {"zero": np.float32(0)}, q=q, k=k, v=v)

    def check_layer(self, hidden, softmax, ops):
        x, mask = reals(2, 5, 16), np.zeros((2, 1, 1, 5), np.float32)
        mask[0, ..., 3:] = mask[1] = hidden
        weights = {f"w{name}": reals(16, 16) for name in "qkvo"}
        weights |= {"split": np.array([0, 0, 2, 8]), "merge": np.array([0, 0, 16])}
        weights |= {"root": np.float32(8**-0.25), "zero": np.float32([0])}
        nodes = []
        for name, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])):
            nodes.append(node(f"{name}1 = MatMul x w{name}"))
            nodes.append(node(f"{name}2 = Reshape {name}1 split"))
            nodes.append(node(f"{name} = Transpose {name}2", perm=order))
        nodes += map(node, ["qs = Mul q root", "ks = Mul k root", "s = MatMul qs ks"])
        nodes += map(node, ["m = Add s mask", *softmax, "h = MatMul p v"])
        nodes.append(node("t = Transpose h", perm=[0, 2, 1, 3]))
        nodes += map(node, ["r = Reshape t merge", "o = MatMul r wo", "y = Add o x"])
        q, k, v = ((x @ weights[f"w{name}"]).reshape(2, 5, 2, 8) for name in "qkv")
        scores = np.einsum("bqhd,bkhd->bhqk", q, k) * np.float32(8**-0.5) + mask
        with np.errstate(invalid="ignore"):
            terms = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = np.einsum("bhqk,bkhd->bqhd", np.nan_to_num(terms / terms.sum(-1, keepdims=True)), v)
        expected = mixed.reshape(x.shape) @ weights["wo"] + x
        self.check(expected, nodes, weights, ops=ops, x=x, mask=mask)


class AttentionOnPocl(Attention):
    platform = "pocl"


main()

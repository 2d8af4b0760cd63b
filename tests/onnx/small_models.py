"""Small models for what ONNX's own cases leave out. Each function gives a file's bytes, and the
inputs of a series of runs in which shapes and values come and go."""

from typing import Any

from any_numpy import np
from onnx_wire import graph, model, node, port

Series = tuple[bytes, list[list[Any]]]
RANDOM = np.random.default_rng(7)


def reals(*shape: int) -> Any:
    return RANDOM.normal(size=shape).astype(np.float32)


def wholes(*values: Any) -> Any:
    return np.array(values, np.int64)


def shape_from_values() -> Series:
    """Equal input shapes, and a result whose shape follows the values."""
    nodes = [
        node("double = Add x x"),
        node("positive = Greater double zero"),
        node("places = NonZero positive"),
        node("rows = Transpose places"),
        node("chosen = GatherND double rows"),
        node("roots = Sqrt chosen"),
        node("y = ScatterND double rows roots"),
    ]
    first = reals(3, 5)
    runs = [first, reals(3, 5), -abs(first), first[::-1], reals(2, 7), first]
    return model(nodes, ["x"], ["y", "chosen"], {"zero": np.float32(0)}), [[x] for x in runs]


def parameters_from_inputs() -> Series:
    nodes = [
        node("part = Slice x start end"),
        node("row = Gather x start"),
        node("scaled = Mul part factor"),
        node("y = Add scaled row"),
    ]
    inputs = ["x", port("start", "int64"), port("end", "int64"), "factor"]
    bounds = [(0, 2), (1, 3), (1, 3), (-3, 99), (0, 2)]
    return model(nodes, inputs, ["y"]), [
        [reals(6, 4), wholes(a), wholes(b), reals()] for a, b in bounds
    ]


def scale_from_another_shape() -> Series:
    """Only the length of `other` changes, and it reaches the device as one number."""
    nodes = [
        node("count = Size other"),
        node("real = Cast count", to=1),
        node("root = Sqrt real"),
        node("y = Div x root"),
    ]
    return model(nodes, ["x", "other"], ["y"]), [[reals(4), reals(n)] for n in (4, 9, 4)]


def branches() -> Series:
    same = node("copy = Identity sum")
    inner = node(
        "picked = If flag",
        then_branch=graph([same], [], ["copy"]),
        else_branch=graph([node("fixed = Neg weight")], [], ["fixed"]),
    )
    nodes = [
        node("total = ReduceSum x", keepdims=0),
        node("large = Greater total zero"),
        node(
            "branch = If large",
            then_branch=graph([node("sum = Add x weight"), inner], [], ["picked"]),
            else_branch=graph([node("t = Tanh x")], [], ["t"]),
        ),
        node("y = Mul branch x"),
    ]
    weights = {"zero": np.float32(0), "weight": reals(3)}
    runs = [[abs(reals(3)) * sign, np.array(flag)] for flag in (True, False) for sign in (1, -1, 1)]
    return model(nodes, ["x", port("flag", "bool", [])], ["y"], weights), runs


def convolutions_with_norms() -> Series:
    """The first norm merges into its convolution. The second cannot, as `b` has another reader."""
    nodes = [
        node("a = Conv x w1 bias", pads=[1, 1, 1, 1]),
        node("normed = BatchNormalization a scale shift mean variance", epsilon=0.01),
        node("active = Relu normed"),
        node("b = Conv active w2", group=2, strides=[2, 1], auto_pad="SAME_UPPER"),
        node("again = BatchNormalization b scale shift mean variance"),
        node("y = Add again b"),
    ]
    weights = {name: reals(4) for name in ("bias", "scale", "shift", "mean")}
    weights |= {"variance": abs(reals(4)) + 0.1, "w1": reals(4, 3, 3, 3), "w2": reals(4, 2, 2, 3)}
    return model(nodes, ["x"], ["y"], weights), [[reals(n, 3, 7, 4 + n)] for n in (1, 2, 1)]


def large_mask() -> Series:
    """The mask is built on the host for short inputs, and on the device for long ones."""
    nodes = [
        node("length = Shape mask"),
        node("square = Concat length length", axis=0),
        node("wide = Expand mask square"),
        node("lower = Trilu wide", upper=0),
        node("real = Cast lower", to=1),
        node("y = MatMul real x"),
        node("best = ArgMax y", axis=1, keepdims=0),
        node("next = Add best mask"),
    ]
    runs = [[RANDOM.integers(0, 2, n), reals(n, 3)] for n in (5, 150, 150, 5)]
    return model(nodes, [port("mask", "int64"), "x"], ["y", port("next", "int64")]), runs


def wide_integers() -> Series:
    """Beyond 2^24, where fp32 would round."""
    nodes = [
        node("product = Mul x x"),
        node("rest = Mod product seven"),
        node("odd = Less x product"),
        node("picked = Where odd product rest"),
        node("sums = CumSum picked axis"),
        node("y = ReduceMax sums", axes=[0]),
    ]
    weights = {"seven": wholes(-7), "axis": np.int64(1)}
    runs = [[wholes([1 << 22 | 1, 1, -3], [0, 5_000_001, 77])]]
    return model(nodes, [port("x", "int64")], [port("y", "int64")], weights), runs


def recurrent_layers() -> Series:
    nodes = [
        node(
            "all hidden cell = LSTM x w r b _ first first", hidden_size=3, direction="bidirectional"
        ),
        node("y last = GRU x gw gr gb", hidden_size=3, direction="reverse", linear_before_reset=1),
    ]
    weights = {"w": reals(2, 12, 5), "r": reals(2, 12, 3), "b": reals(2, 24)}
    weights |= {"gw": reals(1, 9, 5), "gr": reals(1, 9, 3), "gb": reals(1, 18)}
    runs = [[reals(steps, 2, 5), reals(2, 2, 3)] for steps in (4, 1)]
    return model(nodes, ["x", "first"], ["all", "hidden", "cell", "y", "last"], weights), runs


def opset_21() -> Series:
    nodes = [
        node("a b = Split x", axis=2, num_outputs=2),
        node("padded = Pad b pads _ axes", mode="wrap"),
        node("smooth = Gelu padded", approximate="tanh"),
        node("normed = GroupNormalization a scale bias", num_groups=2),
        node("joined = Concat smooth normed", axis=-1),
        node("bent = Mish joined"),
        node("y = ReduceL2 bent axes"),
    ]
    weights = {"pads": wholes(1, 2), "axes": wholes(-1), "scale": reals(4), "bias": reals(4)}
    return model(nodes, ["x"], ["y"], weights, opset=21), [[reals(2, 4, n)] for n in (7, 10)]


def nearest_neighbours() -> Series:
    """With these scales, some outputs lie exactly on the border between two inputs."""
    floors = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    nodes = [node("y = Resize x _ scales", **floors), node("z = Resize x _ scales")]
    runs = [[reals(30, 33), np.float32(scales)] for scales in ([1 / 3, 0.6], [1.2, 0.7], [2, 1.6])]
    return model(nodes, ["x", "scales"], ["y", "z"]), runs


def nearest_neighbours_in_opset_10() -> Series:
    runs = [[reals(4, 7), np.float32(scales)] for scales in ([0.6, 0.75], [1.5, 0.5])]
    return model([node("y = Resize x scales")], ["x", "scales"], ["y"], opset=10), runs


def more_lengths_than_plans() -> Series:
    nodes = [node("y = Softmax x")]
    return model(nodes, ["x"], ["y"]), [[reals(2, n)] for n in [*range(1, 40), 1, 39]]


def wide_convolutions() -> Series:
    """The CPU takes these by Winograd's method or with packed filters, in ragged parts."""
    nodes = [
        node("a = Conv x w b", pads=[1, 1, 1, 1]),
        node("r = Relu a"),
        node("c = Conv r v", pads=[2, 0, 0, 2]),
        node("s = Add c x"),
        node("z = Conv a u", group=2, strides=[2, 1]),
        node("y = MaxPool s", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
    ]
    weights = {"w": reals(134, 33, 3, 3) / 17, "b": reals(134), "v": reals(33, 134, 3, 3) / 35}
    weights["u"] = reals(130, 67, 2, 3)
    sizes = [(2, 33, 14, 14), (1, 33, 57, 71), (1, 33, 29, 9), (1, 33, 3, 130)]
    return model(nodes, ["x"], ["y", "a", "z"], weights), [[reals(*size)] for size in sizes]


MODELS = [
    wide_convolutions,
    shape_from_values,
    parameters_from_inputs,
    scale_from_another_shape,
    branches,
    convolutions_with_norms,
    large_mask,
    wide_integers,
    recurrent_layers,
    opset_21,
    nearest_neighbours,
    nearest_neighbours_in_opset_10,
    more_lengths_than_plans,
]

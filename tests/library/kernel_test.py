"""A program's own kernel, on PoCL and on drivers that fail."""

import ctypes as C

from binding import DEVICE, INPUT, NO_DEVICE, Argument, Compute, failure_of, in_host
from fake_drivers import CLOVER, RX_6700_XT_CLOVER, MachineTestCase
from harness import main

SOURCE = b"""
kernel void scale(global float *x, float factor, local float *shared)
{
    shared[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0) + SHIFT] = shared[get_local_id(0)] * factor;
}
"""
FACTOR = C.c_float(3)
TWICE_SCALED = [9, 18, 27, 36]


def scale(user, launch, arguments):
    x = C.cast(arguments[0], C.POINTER(C.c_float))
    for index in range(launch.contents.all[0]):
        x[index] *= C.c_float.from_address(arguments[1]).value


def prepare(source=SOURCE, fallback=scale, options=b"-DSHIFT=0", **more):
    compute = Compute()
    x = compute.buffer([1, 2, 3, 4])
    kernel = compute.kernel(source, fallback, options=options, **more)
    arguments = [Argument(x), Argument(None, C.addressof(FACTOR), 4), Argument(None, None, 8)]
    return compute, x, kernel, arguments


class OwnKernel(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.driver = self.add_driver(CLOVER, RX_6700_XT_CLOVER)

    def run_twice(self, **options):
        def scene():
            compute, x, kernel, arguments = prepare(**options)
            failures = [failure_of(compute.launch, kernel, arguments, (4,), (2,)) for _ in "12"]
            return {"x": compute.read(x), "failure": failures[0], **compute.report()}

        return in_host(self, scene)

    def check_fallback(self, cause, **options):
        result = self.run_twice(**options)
        self.assertEqual((result["x"], result["ops"]), (TWICE_SCALED, [0, 2]))
        (fallback,) = result["fallbacks"]
        self.assertRegex(fallback, f"^kernel \\w+ moved to the CPU from AMD.*: .*{cause}")

    def test_it_is_built_once_and_only_in_the_probe(self):
        expected = {"x": TWICE_SCALED, "failure": None, "ops": [2, 0], "fallbacks": []}
        self.assertEqual(self.run_twice(), expected)
        builds = self.driver.events("compile")
        self.assertEqual(set(builds), {"probe"})
        self.assertEqual(self.run_twice(), expected)
        self.assertEqual(self.driver.events("compile"), builds)
        tenfold = self.run_twice(source=SOURCE.replace(b"* factor", b"* 10"))
        self.assertEqual(tenfold["x"], [100, 200, 300, 400])

    def test_mistakes_in_the_kernel(self):
        self.check_fallback("undeclared identifier 'SHIFT'", options=None)
        self.check_fallback("CL_INVALID_KERNEL_NAME", name=b"other")
        self.check_fallback("past the end of argument 0", options=b"-DSHIFT=1")

    def test_the_first_launch_is_in_the_probe_with_the_real_data(self):
        # Only these values lead to an address that is not there.
        stray = b"-DSHIFT=(x[3]==4&&factor==3?0x400000000000L:0)"
        self.check_fallback("SIGSEGV", options=stray)

    def test_a_compiler_that_aborts_and_is_then_repaired(self):
        self.driver.configure(compiler="abort", only="factor", message="LLVM ERROR: no")
        self.check_fallback("SIGABRT.*LLVM ERROR: no")
        self.driver.configure()
        self.assertEqual(self.run_twice()["ops"], [2, 0])

    def test_a_compiler_that_hangs(self):
        in_host(self, lambda: Compute().report())
        self.env["CLINFER_PROBE_TIMEOUT"] = "2"
        self.driver.configure(compiler="hang", only="factor")
        self.check_fallback("hung")

    def test_a_launch_that_is_refused_later(self):
        self.driver.configure(launches=1)
        result = self.run_twice()
        self.assertEqual((result["x"], result["ops"]), (TWICE_SCALED, [1, 1]))

    def test_without_a_fallback_or_with_a_forbidden_one(self):
        result = self.run_twice(options=None, fallback=None)
        self.assertEqual((result["x"], result["failure"][0]), ([1, 2, 3, 4], DEVICE))
        self.assertIn("SHIFT", result["failure"][1])
        self.env["CLINFER_POLICY"] = self.write("policy.yaml", "fallback: fail\n")
        result = self.run_twice(options=None)
        self.assertEqual((result["x"], result["failure"][0]), ([1, 2, 3, 4], NO_DEVICE))

    def test_on_the_cpu(self):
        self.env["CLINFER_PLATFORM"] = "cpu"
        expected = {"x": TWICE_SCALED, "failure": None, "ops": [0, 2], "fallbacks": []}
        self.assertEqual(self.run_twice(), expected)
        self.assertEqual(self.run_twice(fallback=None)["failure"][0], NO_DEVICE)

        def bad_launches():
            compute, _, kernel, good = prepare()
            launches = [(good, ()), (good, (4, 0, 1)), (good, (4,), (3,)), (good, (2, 2), (2,))]
            launches += [([Argument()], (4,)), (good * 11, (4,))]
            return [failure_of(compute.launch, kernel, *launch)[0] for launch in launches]

        self.assertEqual(in_host(self, bad_launches), [INPUT] * 6)


if __name__ == "__main__":
    main()

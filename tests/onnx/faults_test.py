"""A device that fails or is too small costs an ONNX model speed, and not the answer."""

from any_numpy import np
from fake_drivers import AMD_APP, RX_6700_XT_ROCM, MachineTestCase
from harness import main
from onnx_wire import model, node
from small_models import convolutions_with_norms, reals, shape_from_values


class Faults(MachineTestCase):
    def prepare(self, data, x):
        np.save(self.folder / "x.npy", x)
        self.command = ["onnx", "-m", self.write("model.onnx", data), self.folder / "x.npy"]
        self.command += ["-o", self.folder, "--overwrite"]

    def report(self, expected, *options):
        reply = self.clinfer_json(*self.command, *options)
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), expected, rtol=1e-5, atol=1e-5)
        return reply["backend"]

    def test_errors_in_mid_run(self):
        x = reals(3, 5)
        expected = np.where(x > 0, np.sqrt(abs(2 * x)), 2 * x)
        self.prepare(shape_from_values()[0], x)
        driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        healthy = self.report(expected)
        self.assertEqual((healthy["cpu_ops"], healthy["fallbacks"]), (0, []))

        driver.configure(launches=healthy["launches"] - 1)
        report = self.report(expected)
        self.assertIn("CL_OUT_OF_RESOURCES", report["fallbacks"][0]["reason"])
        self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)
        self.clinfer(*self.command, "--no-cpu-fallback", status=3)

        driver.configure(real_memory=0)
        self.assertIn("ALLOCATION_FAILURE", self.report(expected)["fallbacks"][0]["reason"])

        driver.configure(dies="crash", at="launch", after=healthy["launches"] - 1)
        (self.folder / "y.npy").unlink()
        self.assertIn("SIGSEGV", self.report(expected)["fallbacks"][0]["reason"])

    def test_a_new_shape_compiles_nothing(self):
        driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        data, compiled = convolutions_with_norms()[0], []
        for shape in ((1, 3, 7, 5), (1, 3, 1, 1), (3, 3, 40, 33)):
            self.prepare(data, reals(*shape))
            self.assertEqual(self.clinfer_json(*self.command)["backend"]["cpu_ops"], 0)
            compiled.append(len(driver.events("compile")))
        self.assertGreater(compiled[0], 0)
        self.assertEqual(compiled, compiled[:1] * 3)

    def test_a_model_that_is_split_with_the_cpu(self):
        """Its first layer's table fills a block."""
        x, table, weight = reals(1, 8), reals(1 << 19, 8), reals(8, 8)
        nodes = [node("eight = Size x"), node("row = Gather table eight"), node("a = Add x row")]
        nodes.append(node("y = MatMul a weight"))
        weights = {"table": table, "weight": weight}
        self.prepare(model(nodes, ["x"], ["y"], weights), x)
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        report = self.report((x + table[8]) @ weight, "-ngl", 1)
        self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)
        self.assertEqual(report["fallbacks"], [])


main()

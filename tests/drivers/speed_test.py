"""An integrated GPU against the CPU, on drivers that are slow or fast beyond any doubt."""

from fake_drivers import RENOIR_RUSTICL, RUSTICL, RX_580_RUSTICL, MachineTestCase
from harness import main

# With little memory the products are small, and take any CPU a few milliseconds.
RAPHAEL = {
    **RENOIR_RUSTICL,
    "device": "AMD Radeon Graphics (radeonsi, raphael_mendocino, ACO, DRM 3.54, 6.12.0)",
    "memory": 4 << 20,
}


class Speed(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"

    def choice(self, *arguments):
        """(the platform, whether the probe timed anything)"""
        result = self.clinfer("devices", "-v", *arguments)
        used = "cpu" if "Selected: the CPU" in result.stdout else "rusticl"
        return used, ": speed " in result.stderr

    def test_a_slow_one_is_used_only_on_request(self):
        self.add_driver(RUSTICL, RAPHAEL, delay=250)
        self.assertEqual(self.choice("--device", "raphael"), ("rusticl", False))
        self.assertEqual(self.choice(), ("cpu", True))
        self.assertEqual(self.choice(), ("cpu", False))
        listing = self.clinfer("devices").stdout
        self.assertRegex(listing, r"not chosen: the CPU measured [\d.]+ times as fast; .*--device")
        self.replace_library("libclblast.so.1")
        report = self.clinfer("doctor", "--json", status=None).stdout
        self.assertIn("faster than AMD Radeon Graphics", report)

    def test_a_fast_one_is_used(self):
        self.add_driver(RUSTICL, {**RAPHAEL, "memory": 128 << 20}, wrong=1, only="mat")
        self.assertEqual(self.choice("-t", 1), ("rusticl", True))

    def test_one_that_cannot_be_timed_is_used(self):
        self.add_driver(RUSTICL, RAPHAEL, compiler="abort", only="matvec")
        self.assertEqual(self.choice(), ("rusticl", True))

    def test_a_discrete_card_is_not_timed(self):
        self.add_driver(RUSTICL, RAPHAEL, RX_580_RUSTICL, delay=250)
        self.assertEqual(self.choice(), ("rusticl", False))


main()

"""The op harness on PoCL, which compiles too slowly for every type."""

from device_case import DeviceCase
from harness import main


class Pocl(DeviceCase):
    def test_pocl(self):
        self.use_drivers("pocl")
        self.check("Portable Computing Language", "--few-types")


main()

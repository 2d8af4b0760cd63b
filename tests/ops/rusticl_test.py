"""The op harness on Rusticl: every type, and the shapes that GPUs get."""

from device_case import DeviceCase
from harness import main


class Rusticl(DeviceCase):
    def test_rusticl(self):
        self.use_drivers("rusticl")
        self.check("rusticl", "--gpu-shapes")


main()

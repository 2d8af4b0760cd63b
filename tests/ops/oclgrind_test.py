"""The op harness on the Oclgrind simulator, with the limits of a small GPU."""

from pathlib import Path

from device_case import DeviceCase
from harness import main, missing


class Oclgrind(DeviceCase):
    def test_oclgrind_finds_no_race_and_no_access_out_of_bounds(self):
        libraries = sorted(Path("/usr").glob("lib*/oclgrind/liboclgrind-rt-icd.so"))
        if not libraries:
            missing("oclgrind")
        (self.use_drivers() / "oclgrind.icd").write_text(f"{libraries[0]}\n")
        log = self.folder / "oclgrind.log"
        self.env.update(OCLGRIND_DATA_RACES=1, OCLGRIND_LOG=log, OCLGRIND_MAX_ERRORS=20)
        self.env.update(OCLGRIND_MAX_WGSIZE=256, OCLGRIND_LOCAL_MEM_SIZE=32768)
        self.check("Oclgrind", "--simulated", "--few-types")
        self.assertEqual(log.read_text(), "")


main()

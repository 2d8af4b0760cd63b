"""The release's policies, tuning, snapshot and downloads open whole."""

import json
import shutil

from fake_drivers import (
    AMD_APP,
    CLOVER,
    RUSTICL,
    RX_580_RUSTICL,
    RX_6700_XT_CLOVER,
    RX_6700_XT_ROCM,
    RX_6700_XT_RUSTICL,
    MachineTestCase,
)
from harness import main
from release_case import RELEASE, ReleaseCase, tiny


def leaves(value, path=""):
    if not isinstance(value, (dict, list)):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(item, f"{path}/{key}") for key, item in items))


class WithoutDrivers(ReleaseCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()

    def test_the_snapshot(self):
        path = RELEASE / "snapshot.json"
        saved = self.clinfer("doctor", "--from", path, "--save", "-", status=1).stdout
        lost = leaves(json.loads(path.read_text())) - leaves(json.loads(saved))
        self.assertLessEqual({key for key, _ in lost}, {"/written_by"})
        findings = self.clinfer_json("doctor", "--from", path, status=1)["findings"]
        self.assert_nothing_lost("snapshot.json", {finding["id"] for finding in findings})

    def test_the_downloads(self):
        hub = self.start_hub()
        for variables in {"HF_HUB_OFFLINE": 1}, {}:
            models = self.use_private_cache() / "models"
            shutil.rmtree(models, ignore_errors=True)
            shutil.copytree(RELEASE / "models", models)
            # `make distcheck` has made the source read-only.
            self.tool("chmod", "-R", "u+w", models)
            reply = self.clinfer_json("embed", "-hf", "owner/repo", "-p", "A cat.", env=variables)
            (vector,) = reply["embeddings"]
            then = self.recorded("models", vector)
            self.assertEqual(len(vector), len(then))
            self.assertLess(max(abs(a - b) for a, b in zip(vector, then)), 1e-4)
        self.assertEqual(hub.requests, [])


class OnCards(ReleaseCase, MachineTestCase):
    def test_the_policies(self):
        self.add_driver(CLOVER, RX_6700_XT_CLOVER)
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, RX_580_RUSTICL)
        for name, chosen in ("example", "gfx1031"), ("manual", "gfx1031"), ("every-key", "580"):
            policy = ("--policy", RELEASE / f"policy-{name}.yaml")
            listing = self.clinfer("devices", *policy, "--json").stdout
            self.assertIn("hangs my desktop", listing)
            self.assertIn(chosen, json.loads(listing)["selected"]["device"])

        # Rusticl shows a card only under the policy's `env`, and `cpu_ops` leaves it nothing.
        run = ("run", "-m", tiny("gguf") / "tiny-Q8_0.gguf", "-p", "Hello", "-n", 2, *policy)
        backend = self.clinfer_json(*run)["backend"]
        self.assertEqual((backend["device_ops"], backend["fallbacks"]), (0, []))
        self.assertIn("of 6144.0 MiB", self.clinfer(*run, "--dry-run").stdout)

    def test_the_tuning(self):
        """A search in which nothing builds writes back what was read."""
        card = {**RX_580_RUSTICL, "compute_units": 2}
        self.add_driver(RUSTICL, card, compiler="fail", only="-DLANES=")
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        (released,) = (RELEASE / "tuning").iterdir()
        path = self.write(self.cache / "tuning" / released.name, released.read_text() + "\n")
        result = self.clinfer("tune", "--search", "one_row", "--time", 1, "-v", status=1)
        self.assertIn(f"using the tuning in {path}", result.stderr)
        self.assertFalse(path.read_text().endswith("\n\n"), "it was not written again")
        then, today = (leaves(json.loads(file.read_text())) for file in (released, path))
        self.assertEqual(then - today, set())


if __name__ == "__main__":
    main()

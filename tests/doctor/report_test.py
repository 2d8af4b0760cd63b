"""`clinfer doctor --report`. Most tests ask for a few checks, because compiling takes long."""

import json
import re
import socket

from fake_drivers import RUSTICL, RX_580_RUSTICL, MachineTestCase
from harness import main

CL_DEVICE_TYPE_CPU = 2
MIB = 1 << 20
DEVICE = {"device": "llvmpipe (LLVM 15.0.6, 256 bits)", "type": CL_DEVICE_TYPE_CPU}
PLENTY = 3000  # seconds, so that no test depends on a timing


def cells(line):
    """A table's row as GitHub splits it, with the escapes undone."""
    parts = re.findall(r"((?:\\.|[^\\|])*)\|", line[1:])
    return [re.sub(r"\\([^\w\s]|_)", r"\1", part.strip()) for part in parts]


def tables(markdown):
    """Each table's rows, by the heading above it."""
    found, title = {}, None
    for line in markdown.split("\n"):
        if line.startswith("#"):
            title = line.lstrip("# ").split(",")[0]
        elif line.startswith("|") and not line.startswith("|---"):
            found.setdefault(title, []).append(cells(line))
    return found


class Report(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        # The doctor's own test of CLBlast would take most of the time.
        self.replace_library("libclblast.so.1")

    def report(self, *only, flags=(), **options):
        names = [word for name in only for word in ("--only", name)]
        usual = ["--platform", "rusticl", "--memory-limit", "16MiB", "--time", PLENTY]
        return self.clinfer("doctor", "--report", *usual, *names, *flags, **options)

    def checks(self, *only, flags=(), **options):
        result = self.report(*only, flags=["--json", *flags], **options)
        (device,) = json.loads(result.stdout)["devices"]
        return device["checks"]

    def verdicts(self, *only, **options):
        checks = self.checks(*only, **options)
        return [(c["kernel"], c["verdict"]) for c in checks if c["task"] != "limit"]

    def test_products_are_set_against_the_limit_of_their_tier(self):
        driver = self.add_driver(RUSTICL, DEVICE)
        checks = self.checks(
            "decoding q4_0", "prefill q4_0", "gemm f32", flags=["--kernels", "dot"]
        )
        rows = {(c["subject"], c["kernel"]): c for c in checks}
        self.assertEqual(rows.pop(("f32", "clblast"))["verdict"], "absent")
        self.assertEqual([c["verdict"] for c in rows.values()], ["passed"] * 8)
        rates = {key: c["amount"] / c["seconds"] for key, c in rows.items()}
        for product, limit in {
            ("q4_0", "matvec"): ("memory bandwidth", "bandwidth"),
            ("q4_0", "matmul"): ("int8 dot peak", "peak"),
            ("f32", "gemm"): ("fp32 peak", "peak"),
        }.items():
            self.assertAlmostEqual(rows[product]["share"] * rates[limit] / rates[product], 1)
        self.assertEqual(rows["memory bandwidth", "bandwidth"]["amount"], 8 * MIB)
        self.assertEqual(set(driver.events("context")), {"probe"})

    def test_markdown_names_the_card_and_its_tuning(self):
        self.add_driver(RUSTICL, DEVICE, {**RX_580_RUSTICL, "memory": 512 * MIB})
        card = ["--device", "580"]
        (tuned,) = self.clinfer_json("tune", "--reset", "--platform", "rusticl", *card)["devices"]
        tuning = json.dumps({"version": 1, "portable": {"one_row": [64, 8, 1, 1, 1]}})
        self.write(tuned["file"], tuning + "\n")
        snapshot = self.folder / "snapshot.json"
        result = self.report("decoding q4_0", flags=[*card, "--save", snapshot], status=None)
        self.assertIn("clinfer_snapshot", json.loads(snapshot.read_text()))
        self.assertIn("checking", result.stderr)
        version = self.clinfer("--version").stdout
        self.assertTrue(result.stdout.startswith(f"## Report of {version}"))
        found = tables(result.stdout)
        device = dict(found["Kernels on rusticl"])
        self.assertIn(RX_580_RUSTICL["device"], device["Card"])
        self.assertIn(RX_580_RUSTICL["driver"], device["Driver"])
        self.assertEqual(
            (device["Tier"], device["Tuning"], device["Checks"]), ("portable", tuning, "5 passed")
        )
        units = [re.sub(r"^[\d.]+ ", "", row[2]) for row in found["Limits"][1:]]
        self.assertEqual(units, ["GB/s, reading 8 MiB", "GFLOP/s", "µs", "µs"])
        self.assertRegex(
            " ; ".join(found["Decoding"][1]),
            r"^q4_0 ; matvec 64,8,1,1,1 ; passed ; 1, \d+, \d+ ; [\d.]+ GB/s ; \d+%$",
        )

    def test_a_bad_kernel_is_a_row_and_the_rest_goes_on(self):
        driver = self.add_driver(RUSTICL, DEVICE)
        for verdict, why, fault in (
            ("wrong", "wrong results", {"wrong": 1, "only": "mix_experts"}),
            ("crashed", "SIGSEGV.*oh dear", {"compiler": "crash", "only": "mix_experts"}),
            ("failed", "oh dear", {"compiler": "fail", "only": "mix_experts"}),
        ):
            with self.subTest(verdict):
                driver.configure(message="error: oh dear", **fault)
                *_, bad, next_one = self.checks("mix", "random", status=1)
                self.assertEqual((bad["kernel"], bad["verdict"]), ("mix", verdict))
                self.assertRegex(bad["why"], why)
                self.assertEqual((next_one["kernel"], next_one["verdict"]), ("random", "passed"))

    def test_a_kernel_that_hung_waits_for_the_others(self):
        self.add_driver(RUSTICL, DEVICE, compiler="hang", only="void matvec")
        self.report("random")  # so that the driver has these compiled
        result = self.report(
            "decoding q5_", "random", flags=["-v"], env={"CLINFER_PROBE_TIMEOUT": 2}, status=1
        )
        order = re.findall(r"checking (?:decoding|other) (\w+)", result.stderr)
        self.assertEqual(order, ["q5_0", "random", "q5_1", "q5_k"])
        found = tables(result.stdout)
        self.assertEqual(dict(found["Kernels on rusticl"])["Checks"], "5 passed, **3 hung**")

    def test_the_stand_in_for_a_wrong_kernel_is_checked(self):
        self.add_driver(RUSTICL, DEVICE, wrong=1, only="-DDOT=5")
        checks = self.checks("decoding q4_0", flags=["--kernels", "dot"], status=1)
        rows = [(c["kernel"], c["tier"], c["verdict"]) for c in checks]
        self.assertEqual(rows[-2:], [("matvec", "dot", "wrong"), ("matvec", "portable", "passed")])
        self.assertIn(("peak", "dot", "wrong"), rows)

    def test_a_card_that_fails_its_self_test_is_checked_too(self):
        self.add_driver(RUSTICL, RX_580_RUSTICL, wrong=1)
        self.assertEqual(self.verdicts("softmax", status=1), [("softmax", "wrong")])

    def test_a_wrong_limit_gives_no_share(self):
        self.add_driver(RUSTICL, DEVICE, wrong=1, only="bandwidth")
        limit, *_, product = self.checks("decoding q4_0", status=1)
        self.assertEqual((limit["verdict"], limit["seconds"]), ("wrong", None))
        self.assertEqual((product["verdict"], product["share"]), ("passed", None))

    def test_it_stops_in_time_and_lists_the_rest(self):
        self.add_driver(RUSTICL, DEVICE, compiler="spin", only="void bandwidth")
        checks = self.checks(flags=["--time", 4], env={"CLINFER_PROBE_TIMEOUT": PLENTY})
        self.assertEqual({c["verdict"] for c in checks}, {"not reached"})
        self.assertIn("mxfp4", [c["subject"] for c in checks if c["task"] == "prefill"])

    def test_a_drivers_text_stays_text_and_private(self):
        odd = "a|b `c` \\| <b>*d* _e_ [f](g) &amp; \x1b[2J"
        host = socket.gethostname()
        private = f"/home/grace/kernel.cl of wilhelmina on {host}"
        self.env["USER"] = "wilhelmina"
        device = {**DEVICE, "device": f"{odd} wilhelmina"}
        faults = {"compiler": "fail", "only": "void draw", "message": f"error: {odd} {private}"}
        self.add_driver(RUSTICL, device, **faults)
        markdown = self.report("random", status=1).stdout
        for text in markdown, self.report("random", flags=["--json"], status=1).stdout:
            self.assertNotRegex(text, f"grace|wilhelmina|on {re.escape(host)}|\x1b")
            self.assertIn("of USER on HOST", text)
        self.assertIn(r"a\|b \`c\` \\\| \<b\>\*d\* \_e\_ \[f\](g) \&amp; ", markdown)
        found = tables(markdown)
        for rows in found.values():
            self.assertEqual({len(row) for row in rows}, {len(rows[0])})
        self.assertEqual(
            dict(found["Kernels on rusticl"])["Card"], odd.replace("\x1b", r"\u001b") + " USER"
        )

    def test_without_a_device_the_findings_remain(self):
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x67DF)
        findings = self.clinfer_json("doctor", status=1)["findings"]
        for flags, status in ([], 1), (["--platform", "rusticl"], 3):
            markdown = self.clinfer("doctor", "--report", *flags, status=status).stdout
            listed = [row[1].split(":")[0] for row in tables(markdown)["Findings"][1:]]
            self.assertLessEqual({finding["id"] for finding in findings}, set(listed))
            self.assertIn("No kernel was checked", markdown)

    def test_mistakes_are_refused(self):
        self.add_driver(RUSTICL, DEVICE)
        for flags, message in (
            (["--report", "--from", "-"], "cannot be combined"),
            (["--report", "--explain", "-"], "cannot be combined"),
            (["--report", "--save", "-"], "name a file"),
            (["--report", "--save", "/dev/stdout"], "name a file"),
            (["--only", "q4_0"], "needs --report"),
            (["--time", "5"], "needs --report"),
            (["--report", "--platform", "rusticl", "--only", "q9"], "not 'q9'"),
        ):
            result = self.clinfer("doctor", *flags, status=2)
            self.assertEqual(result.stdout, "")
            self.assertIn(message, result.stderr)


if __name__ == "__main__":
    main()

"""Long lists are kept whole, or their limit is told."""

import json
import re

from harness import SOURCE, TestCase, main


def known_messages() -> dict[str, str]:
    """One line for each meaning in the table of causes whose row has only literal texts."""
    table = (SOURCE / "lib/platform/causes.c").read_text()
    rows = re.findall(r'\{"[\w.-]+",\s*"([^"]+)",\s*(?:NULL|"([^"]+)"),\s*"([^"]+)"\}', table)
    return {meaning: f"{text} {also}" for text, also, meaning in rows}


class Limits(TestCase):
    def test_a_log_keeps_every_finding(self):
        table = (SOURCE / "lib/platform/codes.c").read_text()
        statuses = re.findall(r"OPENCL\((CL_\w+),", table) + re.findall(r'"(CLBlast\w+)",', table)
        log = self.write("log", "\n".join([*known_messages().values(), *statuses]))
        findings = self.clinfer_json("doctor", "--explain", log, status=1)["findings"]
        self.assertGreater(len(findings), 128)
        self.assertLessEqual(set(statuses), {each["summary"].split()[0] for each in findings})

    def test_a_paste_keeps_a_line_of_every_fault(self):
        cut_short = f"{'x' * 600} Libclc failed to load\n" * 200
        paste = self.write("paste", cut_short + "\n".join(known_messages().values()))
        saved = self.clinfer("doctor", "--from", paste, "--save", "-", status=1).stdout
        lines = [entry["text"] for entry in json.loads(saved)["log"]]
        self.assertGreater(len(lines), 16)
        self.assertIn("unknown target CPU 'generic'", lines)
        self.clinfer("doctor", "--from", self.write("saved.json", saved), status=1)

    def test_too_many_drivers_are_told_of(self):
        vendors = self.use_drivers()
        (vendors / "first.icd").write_text("")
        self.assertNotIn("at most", self.clinfer("devices").stderr)
        for number in range(40):
            (vendors / f"{number}.icd").write_text("")
        self.assertIn("at most 32 drivers", self.clinfer("devices").stderr)
        facts = self.clinfer_json("doctor", status=None)["facts"]
        self.assertIn("32 .icd files", facts[-1]["text"])


if __name__ == "__main__":
    main()

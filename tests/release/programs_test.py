"""Programs that were compiled against the release's headers, with today's library."""

import re

from harness import BUILD, SOURCE, main
from release_case import RELEASE, VOICE, ReleaseCase, tiny

LIBRARIES = BUILD / ".libs"
THEN, TODAY = RELEASE / "include", SOURCE / "lib/include"
DECLARATIONS = re.sub(
    r"(?s)/\*.*?\*/", "", "".join(header.read_text() for header in sorted(THEN.glob("*/*.h")))
)
STRUCTS = re.findall(r"typedef struct (\w+) \{(.*?)\}", DECLARATIONS, re.S)
# These come in arrays, or the caller allocates them without a size.
FIXED = "error fallback tokens message row word array argument encoder_text encoder_image".split()


def members(body):
    body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)
    return re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)


class Programs(ReleaseCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()

    def compile_and_run(self, source, headers, *arguments):
        link = (f"-L{LIBRARIES}", "-lclinfer", f"-Wl,-rpath,{LIBRARIES}")
        self.tool("cc", "-std=c99", "-Werror", f"-I{headers}", source, *link)
        return self.tool(self.folder / "a.out", *arguments)

    def test_every_symbol_is_exported_with_its_version(self):
        exported = self.tool("nm", "-D", "--defined-only", LIBRARIES / "libclinfer.so.0").split()
        released = (RELEASE / "exports.txt").read_text().split()
        self.assertGreater(len(released), 80)
        self.assertEqual(set(released) - set(exported), set())

    def test_every_function_has_its_type(self):
        """A second declaration of another type does not compile."""
        functions = re.findall(r"(?m)^CLINFER_API [^;]+;", DECLARATIONS)
        self.assertEqual(len(functions), len((RELEASE / "exports.txt").read_text().split()))
        callbacks = re.findall(r"(?m)^typedef \w+ \(\*[^;]+;", DECLARATIONS)
        text = "\n".join(["#include <clinfer/clinfer.h>", *functions, *callbacks])
        self.tool("cc", "-std=c11", "-fsyntax-only", f"-I{TODAY}", self.write("again.c", text))

    def test_every_member_and_constant_is_where_it_was(self):
        facts = [f"sizeof(clinfer_{name})" for name in FIXED]
        for name, body in STRUCTS:
            for member in members(body):
                facts += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
        for body in re.findall(r"enum (?:\w+ )?\{(.*?)\}", DECLARATIONS, re.S):
            facts += re.findall(r"CLINFER_\w+", body)
        facts += re.findall(r"#define (CLINFER_\w+) \d", DECLARATIONS)
        self.assertGreater(len(facts), 400)
        lines = "".join(f'printf("{fact} %ld\\n", (long)({fact}));\n' for fact in facts)
        source = self.write("facts.c", f"#include <clinfer/clinfer.h>\nint main() {{\n{lines}}}\n")
        then, today = (self.compile_and_run(source, which).splitlines() for which in (THEN, TODAY))
        self.assertEqual(today, then)

    def test_the_examples(self):
        def run(name, *arguments):
            return self.compile_and_run(RELEASE / "examples" / name, THEN, *arguments)

        self.assertEqual(run("gemm.c"), "58 64\n139 154\ncomputed on cpu\n")
        printed = run("kernel.c")
        self.assertEqual(printed, self.recorded("kernel.c", printed))
        model = tiny("gguf") / "tiny-Q8_0.gguf"
        answer = self.clinfer_json("run", "-m", model, "-p", "Hello", "--temp", 0, "-n", 64)["text"]
        self.assertEqual(run("generate.c", model, "Hello").split(), answer.split())

    def test_options_of_the_releases_sizes_give_its_results(self):
        models = tiny("gguf") / "tiny-Q8_0.gguf", tiny("whisper"), tiny("voices") / VOICE
        printed = self.tool(
            BUILD / "tests/release/program", *models, tiny("bert"), tiny("network.onnx")
        )
        then = self.recorded("program.c", printed)
        self.assertEqual(len(printed.split()), len(then.split()), printed)
        for word, expected in zip(printed.split(), then.split()):
            if "." in expected:
                self.assertAlmostEqual(float(word) / float(expected), 1, delta=1e-3, msg=printed)
            else:
                self.assertEqual(word, expected, printed)


if __name__ == "__main__":
    main()

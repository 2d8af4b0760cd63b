"""Who gets a batch in the portable tier, on drivers that slow one side beyond any doubt."""

from answers import LONG_PROMPT, AnswerTestCase
from fake_drivers import RUSTICL, RX_580_RUSTICL
from harness import main
from tiny_model import write_tiny_llama

# With little memory the timed product is small.
CARD = {**RX_580_RUSTICL, "compute_units": 1, "integrated": 1, "max_allocation": 8 << 20}


class Race(AnswerTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.prompt = LONG_PROMPT
        self.model = write_tiny_llama(self.folder / "tiny.gguf", "q4_0", layers=1)

    def expected_tokens(self):
        exact = self.command("--platform", "cpu", "--kernels", "portable")
        return self.clinfer_json(*exact)["tokens"]

    def start(self):
        """(whether CLBlast was used, whether the probe timed anything)"""
        report = self.assert_on_device("rusticl", "--platform", "rusticl", "-v")
        return report["clblast_calls"] > 0, ": timing passed" in report["stderr"]

    def test_clblast_stays_where_it_is_faster_and_is_compiled_once(self):
        driver = self.add_driver(RUSTICL, CARD, delay=700, only="-DDEPTH")
        self.assertEqual(self.start(), (True, True))
        self.assertEqual(set(driver.events("compile")), {"probe"})
        driver.log.unlink()
        self.assertEqual(self.start(), (True, False))
        self.assertEqual(driver.events("compile"), [])

    def test_our_kernel_takes_over_where_it_is_faster(self):
        driver = self.add_driver(RUSTICL, CARD, delay=700, only="Xgemm")
        self.assertEqual(self.start(), (False, True))
        driver.configure()
        self.assertEqual(self.start(), (False, False))

    def test_a_kernel_that_is_fast_and_wrong_does_not_win(self):
        self.add_driver(RUSTICL, CARD, wrong=1, only="-DDEPTH")
        self.assertEqual(self.start(), (True, True))


main()

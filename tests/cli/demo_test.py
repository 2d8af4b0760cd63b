"""A new user's first commands, with the real demo model from the real hub."""

from harness import DEMO_MODEL, TestCase, main

OPTIONS = ("-m", DEMO_MODEL, "--platform", "cpu", "--temp", 0, "-n", 24)


class Demo(TestCase):
    def test_run_answers_as_it_is_and_quantised(self):
        question = ("-p", "What is the capital of France?")
        self.assertIn("Paris", self.clinfer("run", *OPTIONS, *question).stdout)
        quantised = (*question, "--quantize", "q8_0")
        offline = {"HF_HUB_OFFLINE": "1"}
        self.assertIn("Paris", self.clinfer("run", *OPTIONS, *quantised, env=offline).stdout)

    def test_chat_remembers(self):
        lines = "My dog is called Biscuit. Say OK.\nWhat is the name of my dog?\n"
        self.assertIn(
            "Biscuit", self.clinfer("chat", *OPTIONS, stdin=lines).stdout.splitlines()[-1]
        )


if __name__ == "__main__":
    main()

"""chat, through a pipe and on a terminal."""

import fcntl
import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

from harness import CLINFER, built_with, main, missing
from tiny_case import MODEL, TinyCase
from tiny_model import write_tiny_llama

GREEDY = ("--temp", 0, "--ignore-eos", "-ctk", "f32", "-ctv", "f32")
TURN = r"prompt: (\d+) tokens, (\d+) of them cached, .*? answer: (\d+) tokens"
PATIENCE = 120


def turns(log):
    """Tokens in the prompt, of those already cached, and in the answer, for each turn."""
    return [tuple(map(int, turn)) for turn in re.findall(TURN, log)]


class Piped(TinyCase):
    def chat(self, lines, *options, **more):
        return self.clinfer("chat", "-m", MODEL, "-v", *GREEDY, *options, stdin=lines, **more)

    def test_the_first_turn_is_what_run_answers(self):
        options = ("-sys", "S", "-n", 12)
        alone = self.clinfer("run", "-m", MODEL, *GREEDY, *options, "-p", "one\ntwo").stdout
        for lines in ["one\\\ntwo\n", "\ufeffone\\\r\ntwo", "\n  \none\\\ntwo\n/exit\nmore\n"]:
            self.assertEqual(self.chat(lines, *options).stdout, alone, lines)

    def test_messages_from_a_file(self):
        command = [CLINFER, *map(str, ("chat", "-m", MODEL, *GREEDY, "-n", 4))]
        for lines in "", "one\\\ntwo\nthree":
            with self.write("lines", lines.encode("utf-16")).open() as file:
                printed = subprocess.check_output(command, stdin=file, env=self.env)
            expected = self.chat(lines, "-n", 4).stdout
            self.assertEqual(printed.decode(errors="surrogateescape"), expected)

    def test_the_cache_is_kept_and_changes_no_answer(self):
        template = "{% for m in messages if m.role == 'user' %}{{ m.content }}.{% endfor %}"
        options = ("--chat-template", template, "-n", 12)
        result = self.chat("first\nsecond\n", *options)
        first, second = turns(result.stderr)
        self.assertEqual((first[1], second[1] >= first[0]), (0, True))
        alone = self.clinfer("run", "-m", MODEL, *GREEDY, *options, "-p", "first.second").stdout
        self.assertTrue(result.stdout.endswith(alone))

    def test_clear_keeps_only_the_system_prompt(self):
        log = self.chat("a\na\n/clear\na\n", "-sys", "S", "-n", 4).stderr
        first, second, third = turns(log)
        self.assertGreater(second[0], first[0] * 3 // 2)
        self.assertEqual(third[:2], (first[0], first[0] - 1))

    def test_a_full_context_drops_the_oldest_turns(self):
        system = "a system prompt that stays"
        log = self.chat("a\n" * 12, "-sys", system, "-n", 6, "-c", 192).stderr
        self.assertRegex(log, "context is full, so the .*oldest turn")
        self.assertEqual([answer for _, _, answer in turns(log)], [6] * 12)
        for _, cached, _ in turns(log)[1:]:
            self.assertGreater(cached, len(self.tokenize(system)))

    def test_an_answer_goes_on_when_turns_can_be_dropped(self):
        template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
        lines = "1" * 20 + "\n" + "2" * 20 + "\n"
        log = self.chat(lines, "--chat-template", template, "-n", 35, "-c", 64).stderr
        self.assertIn("oldest turn was dropped", log)
        self.assertEqual([answer for _, _, answer in turns(log)], [35, 35])

    def test_an_overlong_message_costs_no_turn(self):
        log = self.chat("a\n" + "word " * 100 + "\nb\n", "-n", 2, "-c", 128).stderr
        self.assertIn("left out", log)
        first, second = turns(log)
        self.assertGreaterEqual(second[1], first[0])

    def test_bad_settings_are_found_before_the_first_message(self):
        self.assertIn("template", self.chat("", "--chat-template", "{{", status=2).stderr)
        self.assertIn("no room", self.chat("", "-sys", "word " * 50, "-c", 32, status=2).stderr)


class Terminal(TinyCase):
    def start(self, *options, model=MODEL):
        if not built_with("EDIT"):
            missing("libedit")
        self.terminal, far_end = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.unread = b""
        self.process = subprocess.Popen(
            [CLINFER, *map(str, ("chat", "-m", model, "-v", *GREEDY, *options))],
            env=self.environment({"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull}),
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(far_end)
        self.addCleanup(self.process.wait)
        self.addCleanup(self.process.kill)
        self.await_prompt()

    def expect(self, pattern):
        """Read up to the end of `pattern`, and return what was read."""
        while not (found := re.search(pattern.encode(), self.unread, re.S)):
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE)[0], self.unread)
            self.unread += os.read(self.terminal, 65536)
        read, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return read.decode()

    def await_key_read(self):
        """Return once the editor has the terminal and sleeps, waiting for a key."""
        deadline = time.monotonic() + PATIENCE
        status = Path(f"/proc/{self.process.pid}/status")
        while (
            termios.tcgetattr(self.terminal)[3] & termios.ICANON
            or "(sleeping)" not in status.read_text()
        ):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def await_prompt(self):
        self.expect("\n> ")
        self.await_key_read()

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def ask(self, keys):
        """The size of the prompt that the keys make when nothing came before."""
        self.press(keys + "\r")
        size = turns(self.expect(TURN))[0][0]
        self.await_prompt()
        self.press("/clear\r")
        self.await_prompt()
        return size

    def size_of(self, text):
        return len(self.clinfer_json("run", "-m", MODEL, "-n", 0, "-p", text)["prompt_tokens"])

    def test_editing_and_history(self):
        self.start("-n", 2)
        self.assertEqual(self.ask("12345é世ü"), self.size_of("12345é世ü"))
        up, backspace = "\x1b[A", "\x7f"
        self.assertEqual(self.ask(up * 2 + backspace + "9"), self.size_of("12345é世9"))
        self.press("\x04")
        self.assertEqual(self.process.wait(PATIENCE), 0)
        self.assertTrue(termios.tcgetattr(self.terminal)[3] & termios.ECHO)

    def test_a_pasted_block_is_one_message(self):
        self.start("-n", 2)
        text = "/exit\n\n\té \\\n" + "long line\n" * 8 + "last"
        for line_end in "\r", "\n", "\r\n":
            marked = "\x1b[200~" + text.replace("\n", line_end) + "\x1b[201~"
            self.assertEqual(self.ask("12" + marked + "3"), self.size_of(f"12{text}3"), line_end)
        self.assertEqual(self.ask("one\r\rtwo\r3"), self.size_of("one\n\ntwo\n3"))
        self.press("\x04")
        self.expect("\x1b\\[\\?2004l")

    def test_ctrl_c_stops_the_answer_and_not_the_program(self):
        context = 1 << 17
        self.start("-c", context, model=write_tiny_llama(self.folder / "m.gguf", context=context))
        self.press("hi\r")
        self.expect("reading the prompt.*\r\x1b\\[K.{20}")
        self.press("\x03")
        prompt, _, answer = turns(self.expect(TURN))[0]
        self.assertLess(prompt + answer, context)
        self.await_prompt()
        self.press("/exit\r")
        self.assertEqual(self.process.wait(PATIENCE), 0)

    def test_ctrl_c_at_the_prompt_gives_up_the_line(self):
        self.start("-n", 2)
        self.press("123456789")
        self.expect("123456789")
        self.await_key_read()
        self.press("\x03")
        self.await_prompt()
        self.assertEqual(self.ask("1"), self.size_of("1"))

    def test_the_model_cannot_control_the_terminal(self):
        options = ("-n", 200, "--temp", 5, "--top-k", 0, "--min-p", 0, "--seed", 1)
        control = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
        piped = self.clinfer("chat", "-m", MODEL, *GREEDY, *options, stdin="hi\n").stdout
        self.assertRegex(piped, control)
        self.start(*options)
        self.press("hi\r")
        self.expect("reading the prompt.*?\r\x1b\\[K")
        self.assertNotRegex(self.expect("clinfer: prompt"), control)


if __name__ == "__main__":
    main()

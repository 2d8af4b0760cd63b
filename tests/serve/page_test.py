"""The page at /, in a browser."""

import json
import shutil
import sys

from browser import Browser
from harness import SOURCE, built_with, main, missing
from server_case import LONG_CONTEXT, ServerCase
from tiny_encoders import picture
from tiny_voice import SAMPLE_RATE, write_voice

sys.path.append(str(SOURCE / "tests/whisper"))
from picture_families import write_ggufs
from tiny_whisper import write_tiny_whisper

KEY = "clé-1"
HEADERS = {"Authorization": f"Bearer {KEY}".encode()}
MARKUP = '<img src="x" onerror="document.title = 1"> <b>é世</b>\n  &amp;'


class Page(ServerCase):
    def open(self, server):
        self.browser = Browser(self.folder)
        self.addCleanup(self.browser.close)
        self.browser.open(server.url)
        return self.browser

    def submit(self, form):
        button = f"$('#{form} button')"
        self.browser.evaluate(f"{button}.click()")
        self.browser.await_value(f"!{button}.disabled")
        return self.text("#problem")

    def text(self, selector):
        return self.browser.evaluate(f"$('{selector}').textContent")

    def requests(self):
        return [event["request"] for event in self.browser.seen("Network.requestWillBeSent")]

    def test_every_part_with_a_key(self):
        if not shutil.which("espeak-ng"):
            missing("espeak-ng")
        self.use_drivers()
        server = self.serve(
            *("--api-key-file", self.write("keys", KEY), "--alias", MARKUP, "-c", 400),
            *("--seed", 1),
            *("--whisper", write_tiny_whisper(self.folder / "whisper"), "-l", "en", "-bs", 1),
            *("--voice", write_voice(self.folder / "voice.onnx")),
        )
        browser = self.open(server)
        browser.await_value("$('#sign-in').checkVisibility()")
        browser.type("#key", "wrong")
        self.assertIn("wrong", self.submit("sign-in"))
        self.assertFalse(browser.evaluate("$('main').checkVisibility()"))
        browser.type("#key", KEY)
        self.assertEqual(self.submit("sign-in"), "")

        browser.type("#message", MARKUP)
        browser.press_enter()
        self.assertRegex(browser.await_value("$('#messages small')?.textContent"), "a second")
        (sent,) = [
            event
            for event in browser.seen("Network.requestWillBeSent")
            if "chat" in event["request"]["url"]
        ]
        self.assertEqual(json.loads(sent["request"]["postData"])["model"], MARKUP)
        self.assertEqual(self.text(".user"), MARKUP)
        answer = self.text(".assistant")
        self.assertTrue(answer)
        browser.type("#message", "word " * 400)
        self.assertIn("context", self.submit("chat-form"))
        history = json.loads(self.requests()[-1]["postData"])["messages"]
        self.assertEqual(
            [message["content"] for message in history], [MARKUP, answer, "word " * 400]
        )
        self.assertEqual(browser.evaluate("$('#message').value"), "word " * 400)

        body = {"input": "One.", "response_format": "wav"}
        sound = server.ask("/v1/audio/speech", body, HEADERS)
        browser.evaluate("$('[href=\"#speak\"]').click()")
        browser.await_value("$('#words').checkVisibility()")
        browser.type("#words", "One.")
        self.assertEqual(self.submit("speak-form"), "")
        seconds = (len(sound) - 44) / 2 / SAMPLE_RATE
        self.assertAlmostEqual(browser.await_value("$('#sound').duration"), seconds, places=3)

        browser.choose_file("#recording", self.write("sound.wav", sound))
        browser.evaluate("$('#format').value = 'vtt'")
        self.assertEqual(self.submit("transcribe-form"), "")
        self.assertTrue(self.text("#transcript").startswith("WEBVTT"))

        browser.evaluate("$('[href=\"#device\"]').click()")
        self.assertIn("tokens a second", browser.await_value("$('#speed').textContent"))
        self.assertEqual(self.text("#placements td"), MARKUP)
        self.assertEqual(self.text("#placements td:nth-child(3)"), "cpu")
        self.assertEqual(self.submit("doctor-form"), "")
        findings = self.clinfer_json("doctor", "--platform", "cpu", status=None)["findings"]
        self.assertIn(findings[0]["summary"], self.text("#findings"))

        self.assertIsNone(browser.evaluate("$('main img, main b')"))
        for request in self.requests():
            self.assertRegex(request["url"], f"^(data:|(blob:)?{server.url}/)")
        self.assertEqual(browser.seen("Runtime.exceptionThrown"), [])
        complaints = [event["entry"] for event in browser.seen("Log.entryAdded")]
        self.assertEqual([entry for entry in complaints if entry["source"] == "security"], [])

    def test_pictures_are_sent_once_and_never_lost(self):
        if not built_with("JPEG"):
            missing("libjpeg")
        browser = self.open(self.serve("-c", 300, model=write_ggufs(self.folder / "gemma3.gguf")))
        browser.await_value("$('#message').checkVisibility()")

        def chosen():
            return browser.evaluate("[...$('#pictures').files].map((file) => file.name)")

        browser.type("#message", "word " * 400)
        browser.choose_file("#pictures", self.write("bad.png", b"nonsense"))
        self.assertIn("cannot read bad.png", self.submit("chat-form"))
        browser.choose_file("#pictures", self.write("wide.png", picture(3072, 16)))
        self.assertIn("context", self.submit("chat-form"))
        self.assertEqual(chosen(), ["wide.png"])

        # The next picture is chosen while the answer is awaited.
        browser.evaluate("""{ const send = fetch; window.fetch = (...given) =>
            new Promise((go) => window.go = go).then(() => send(...given)); }""")
        browser.type("#message", "What?")
        browser.press_enter()
        browser.await_value("!!window.go")
        self.assertEqual(chosen(), [])
        browser.choose_file("#pictures", self.write("next.png", picture(8, 8)))
        browser.evaluate("go()")
        browser.await_value("!$('#chat-form button').disabled")
        self.assertEqual((self.text("#problem"), chosen()), ("", ["next.png"]))
        self.assertEqual(browser.evaluate("[$('canvas').width, $('canvas').height]"), [1536, 8])
        (asked,) = json.loads(self.requests()[-1]["postData"])["messages"]
        self.assertEqual([part["type"] for part in asked["content"]], ["image_url", "text"])

    def test_an_answer_stays_text_however_it_is_cut(self):
        browser = self.open(self.serve(*LONG_CONTEXT))
        browser.await_value("$('#message').checkVisibility()")
        deltas = [{"reasoning_content": MARKUP}, *({"content": letter} for letter in MARKUP)]
        stream = "".join(
            f"data: {json.dumps({'choices': [{'delta': delta}]}, ensure_ascii=False)}\n\n"
            for delta in deltas
        )
        browser.evaluate(f"""window.fetch = async () => new Response(new ReadableStream({{
            start(out) {{
                for (const byte of {list(stream.encode())}) out.enqueue(Uint8Array.of(byte));
                out.close();
            }}}}))""")
        browser.type("#message", "Hi")
        self.assertEqual(self.submit("chat-form"), "")
        self.assertEqual([self.text(".reasoning div"), self.text(".assistant")], [MARKUP, MARKUP])
        self.assertIsNone(browser.evaluate("$('main img, main b')"))
        with self.assertRaisesRegex(AssertionError, "TrustedHTML"):
            browser.evaluate("$('main').innerHTML = '<b>'")


class Access(ServerCase):
    def test_only_the_page_itself_needs_no_key(self):
        server = self.serve("--api-key-file", self.write("keys", KEY))
        for path in "/", "/page.js", "/page.css":
            response = server.request(path)
            self.assertEqual(response.status, 200)
            self.assertIn("default-src 'none'", response.headers["Content-Security-Policy"])
        server.ask("/", method="HEAD")
        server.ask("/doctor", status=401)
        server.ask("/", {"inputs": "a"}, status=401)
        named = {"Host": "box.example:80", "Origin": "http://box.example:80"}
        server.ask("/v1/models", None, HEADERS | named)

    def test_a_page_is_the_servers_own_only_under_a_name_of_its_own(self):
        server = self.serve("--allow-host", "box.example")
        same = {"Sec-Fetch-Site": "same-origin"}
        for status, headers in [
            (200, {"Origin": server.url}),
            (200, {"Origin": "http://box.example", "Host": "box.example"}),
            (200, {"Origin": "http://localhost:8080", "Host": "localhost", **same}),
            (403, {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}),
            (403, {"Origin": "https://page.example", "Host": "localhost", **same}),
            (403, {"Origin": "null", **same}),
        ]:
            server.ask("/v1/models", None, headers, status=status)


if __name__ == "__main__":
    main()

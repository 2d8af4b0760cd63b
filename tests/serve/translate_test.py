"""LibreTranslate's API, through its own client and by hand."""

from python_tools import use_python_tools

use_python_tools()

# ruff: noqa: E402
import html
import urllib.error

from harness import main
from libretranslatepy import LibreTranslateAPI
from server_case import ServerCase
from tiny_translators import write_argos

TEXT = "The weather is a wonder. Take it & go, señor!\n\nyes"


class LibreTranslate(ServerCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()
        pairs = [("en", "de", 2), ("fr", "en", 6)]
        self.models = [write_argos(self.folder, *pair).with_suffix("") for pair in pairs]

    def serve_both(self, *flags):
        models = [word for model in self.models for word in ("--translate-model", model)]
        return self.start(*models, "-t", 1, *flags)

    def alone(self, text, model=0):
        return self.clinfer_json("translate", "-m", self.models[model], "-t", 1, stdin=text)["text"]

    def test_client(self):
        client = LibreTranslateAPI(self.serve_both().url)
        expected = [
            {"code": "en", "name": "English", "targets": ["en", "de"]},
            {"code": "de", "name": "German", "targets": ["de"]},
            {"code": "fr", "name": "French", "targets": ["fr", "en", "de"]},
        ]
        self.assertEqual(client.languages(), expected)
        self.assertEqual(client.translate(TEXT, "en", "de"), self.alone(TEXT))
        self.assertEqual(client.translate(TEXT, "fr", "de"), self.alone(self.alone(TEXT, 1)))
        self.assertEqual(client.translate(TEXT, "auto", "en"), self.alone(TEXT, 1))
        self.assertEqual(client.translate(TEXT, "de", "de"), TEXT)
        self.assertEqual(client.translate("1 " * 50_000, "en", "de"), "1 " * 50_000)

    def test_the_key_may_be_in_the_body(self):
        server = self.serve_both("--api-key-file", self.write("keys", "open-sesame-123456\n"))
        client = LibreTranslateAPI(server.url, "open-sesame-123456")
        self.assertEqual(len(client.languages()), 3)
        self.assertEqual(client.translate("yes", "en", "de"), self.alone("yes"))
        for key in None, "wrong":
            with self.assertRaises(urllib.error.HTTPError) as refused:
                LibreTranslateAPI(server.url, key).translate("yes", "en", "de")
            self.assertEqual(refused.exception.code, 401)

    def test_json(self):
        server, pair = self.serve_both(), {"source": "en", "target": "de"}
        texts = ["The weather is a wonder.", "", "yes"]
        reply = server.ask("/translate", {"q": texts, "alternatives": 2, **pair})
        self.assertEqual(reply["translatedText"], [self.alone(text) for text in texts])
        self.assertEqual([len(others) for others in reply["alternatives"][:2]], [2, 0])

        page = '<p title="a > b">{} <b>{}</b></p><!-- a --><code>x<y</code><i translate="no">a</i>'
        reply = server.ask(
            "/translate", {"q": page.format("a &amp; b", "yes"), "format": "html", **pair}
        )
        inside = [html.escape(self.alone(text), quote=False) for text in ("a & b", "yes")]
        self.assertEqual(reply, {"translatedText": page.format(*inside)})

        same = {"q": "&Eacute;t&eacute; &yuml;&iexcl;&euro;", "source": "en", "target": "en"}
        reply = server.ask("/translate", {**same, "format": "html"})
        self.assertEqual(reply["translatedText"], html.unescape(same["q"]))

        for body, words in [
            (pair, "is required"),
            ({"q": [1], **pair}, "must be a text"),
            ({"q": "a", "source": "de", "target": "en"}, "no model translates from 'de' to 'en'"),
            ({"q": "a", "source": "auto", "target": "de"}, "this server detects none"),
        ]:
            self.assertIn(words, server.ask("/translate", body, status=400)["error"])


if __name__ == "__main__":
    main()

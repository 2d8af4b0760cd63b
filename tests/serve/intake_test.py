"""The time and the memory that requests may take while they arrive and wait."""

import contextlib
import json
import select
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, SOURCE, main, missing
from server_case import LONG_CONTEXT, MODEL, PATIENCE, Client, ServerCase, eventually
from tiny_voice import write_voice

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import write_tiny_whisper  # noqa: E402

MIB, PAUSE = 1 << 20, 0.1
FORM = {"Content-Type": "multipart/form-data; boundary=bb"}
AUDIO = {"rate": 16000, "width": 2, "channels": 1}
FOR_FFMPEG = b"\0\0\0\x20ftypM4A " + bytes(100)
# It counts its starts, waits to be let go, and decodes anything to a moment of silence.
FFMPEG = """#!/bin/sh
echo >>"$0.starts"
until [ -e "$0.log" ]; do sleep 0.05; done
cat "$0.log" >&2
printf '\\243\\131\\004\\201' # a Matroska block of 6,400 bytes
head -c 6403 /dev/zero
"""
# While there is a gate, it leaves a mark in it and waits.
SLOW_ESPEAK = """#!/bin/sh
[ ! -e "$0.gate" ] || echo >>"$0.gate"
while [ -e "$0.gate" ]; do sleep 0.05; done
exec {real} "$@"
"""


def head(path, length):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"]
    return "\r\n".join([*lines, "Content-Type: " + FORM["Content-Type"], "", ""]).encode()


def form(audio):
    start = b'--bb\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
    return start + audio + b"\r\n--bb--\r\n"


def event(kind, data=None, payload=b""):
    line = {"type": kind, "data": data, "payload_length": len(payload)}
    return json.dumps(line).encode() + b"\n" + payload


def last_words(peer):
    words = b""
    with contextlib.suppress(ConnectionError):
        while more := peer.recv(MIB):
            words += more
    return words


def trickle(peer, drop, count=int(PATIENCE / PAUSE)):
    """Sends `drop` again and again. Returns the server's reply, or None if it went on waiting."""
    try:
        for _ in range(count):
            if select.select([peer], [], [], PAUSE)[0]:
                return last_words(peer)
            peer.sendall(drop)
    except ConnectionError:
        return last_words(peer)
    return None


class IntakeCase(ServerCase):
    def start_speech(self, *options):
        whisper = ("--whisper", write_tiny_whisper(self.folder / "whisper"), "-bs", 1)
        place = ("--uri", "tcp://127.0.0.1:0", "--platform", "cpu", "-t", 1)
        self.server = self.start(*whisper, *place, *options)
        self.wyoming = Client(self.server.ports("tcp")[0])

    def begin(self, client, data):
        peer = client.connect()
        self.addCleanup(peer.close)
        peer.sendall(data)
        return peer


class Time(IntakeCase):
    def setUp(self):
        super().setUp()
        if not shutil.which("espeak-ng"):
            missing("espeak-ng")
        self.models = ("-m", MODEL, "--voice", write_voice(self.folder / "a.onnx"))

    def trickle_in_every_way(self, meanwhile=lambda: None):
        """Returns the server's last words on the HTTP connections, and on the Wyoming ones."""
        http = [
            (b"GET /health HTTP/1.1\r\nHost: localhost\r\nLong: ", b"x"),
            (head("/generate", MIB), b" "),
            (head("/inference", MIB) + form(b"")[:-10], b"x"),
        ]
        wyoming = [
            (b'{"type": "', b"x"),
            (event("audio-start", AUDIO), event("audio-chunk", AUDIO, bytes(2))),
            (event("transcribe"), event("news", None, bytes(4000))),
            (event("synthesize-start"), event("synthesize-chunk", {"text": ""})),
        ]
        peers = [self.begin(self.server, start) for start, _ in http]
        peers += [self.begin(self.wyoming, start) for start, _ in wyoming]
        with ThreadPoolExecutor(len(peers)) as pool:
            replies = pool.map(trickle, peers, [drop for _, drop in http + wyoming])
            meanwhile()
            replies = list(replies)
        self.assertNotIn(None, replies)
        return replies[: len(http)], replies[len(http) :]

    def test_a_trickle_times_out(self):
        self.start_speech(*self.models, "--timeout", 1)
        http, wyoming = self.trickle_in_every_way()
        self.assertEqual([reply[:12] for reply in http], [b"", *[b"HTTP/1.1 408"] * 2])
        for reply in wyoming:
            self.assertRegex(reply, b"--timeout.*bad-request")

    def test_what_has_come_earns_no_silence(self):
        self.start_speech(*self.models, "--timeout", 1)
        peer = self.begin(self.server, head("/v1/completions", 4 * MIB) + bytes(3 * MIB))
        self.assertRegex(last_words(peer), b"(?s)408.*--timeout")

    def test_a_client_that_does_not_read_is_dropped(self):
        self.start_speech(*self.models, "--timeout", 1)
        with self.server.connect() as peer, self.assertRaises(ConnectionError):
            while True:
                peer.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)

    def test_what_has_come_earns_time(self):
        self.start_speech(*self.models, "--timeout", 3)
        body, drops = b'{"prompt": "a"}'.ljust(MIB), 35
        http = self.begin(self.server, head("/v1/completions", MIB + drops + 1) + body)
        audio = self.begin(self.wyoming, event("audio-chunk", AUDIO, bytes(MIB)))
        with ThreadPoolExecutor() as pool:
            replies = pool.map(trickle, [http, audio], [b" ", event("news")], [drops] * 2)
            self.assertEqual(list(replies), [None, None])
        http.sendall(b" ")
        audio.sendall(event("audio-stop"))
        self.assertIn(b"200 OK", http.makefile("rb").readline())
        self.assertIn(b"transcript", audio.makefile("rb").readline())

    def test_sigterm_waits_for_an_answer_and_not_for_a_trickle(self):
        self.start_speech(*self.models, *LONG_CONTEXT, "-np", 1, "--timeout", 86400)
        running = self.occupy(self.server)
        waiting = self.server.send("/v1/completions", {"prompt": "a", "max_tokens": 2})
        self.addCleanup(waiting.close)
        self.server.await_metric("clinfer_requests_queued", 1)

        def stop():
            self.server.await_metric("clinfer_wyoming_connections", 4)
            self.server.process.terminate()

        _, wyoming = self.trickle_in_every_way(stop)
        self.assertRegex(b"".join(wyoming), b"stopping.*busy")
        running.close()
        self.assertEqual(waiting.getresponse().status, 200)
        self.assertEqual(self.server.process.wait(PATIENCE), 0)

    def test_sigterm_finishes_streamed_text_that_came_while_the_server_spoke(self):
        script = SLOW_ESPEAK.format(real=BUILD / "clinfer-espeak")
        self.write("bin/clinfer-espeak", script).chmod(0o755)
        self.program = shutil.copy(BUILD / ".libs/clinfer", self.folder / "bin")
        shutil.copy(BUILD / ".libs/libclinfer-io.so.0", self.folder / "bin")
        self.env["LD_LIBRARY_PATH"] = f"{self.folder}/bin:{BUILD}/.libs"
        self.start_speech(*self.models, "--timeout", 86400)
        gate = self.write("bin/clinfer-espeak.gate", "")
        self.addCleanup(gate.unlink, missing_ok=True)
        first = event("synthesize-chunk", {"text": "The sea is calm. And"})
        peer = self.begin(self.wyoming, event("synthesize-start") + first)
        eventually(gate.read_text)
        peer.sendall(event("synthesize-chunk", {"text": " so on."}) + event("synthesize-stop"))
        late = self.begin(self.wyoming, event("ping") + event("transcribe"))
        self.assertIn(b"pong", late.recv(100))
        self.server.process.terminate()
        self.assertIn(b"stopping", last_words(late))
        gate.unlink()
        self.assertIn(b"synthesize-stopped", last_words(peer))
        self.assertEqual(self.server.process.wait(PATIENCE), 0)


class Memory(IntakeCase):
    def test_uploads_of_both_protocols_share_a_limit(self):
        self.start_speech("--max-upload", 1)

        def record(size):
            peer = self.begin(
                self.wyoming, event("audio-chunk", AUDIO, bytes(size)) + event("ping")
            )
            with peer.makefile("rb") as file:
                return peer, file.read(json.loads(file.readline())["data_length"])

        empty = form(b"")

        def upload(body=empty):
            """With room, it gets as far as being called empty."""
            return self.server.request("/inference", body, FORM)

        self.assertIn(b"larger than 1 MiB", record(MIB + 2)[1])
        recordings = [record(MIB) for _ in range(7)]
        self.assertEqual([pong for _, pong in recordings], [b"{}"] * 7)
        announced = head("/inference", MIB).replace(b"Host", b"Expect: 100-continue\r\nHost")
        last = self.begin(self.server, announced)
        self.assertIn(b"100 Continue", last.recv(100))
        for response in upload(), upload(iter([empty])):
            self.assertEqual((response.status, response.headers["Retry-After"]), (503, "1"))
            self.assertIn("8 MiB", response.body["error"])
        self.assertRegex(record(2)[1], b"--max-upload.*busy")

        last.close()
        eventually(lambda: upload().status == 400)
        recordings[0][0].sendall(event("audio-stop"))
        recordings[1][0].close()
        for _ in range(3):
            eventually(lambda: record(MIB)[1] == b"{}")
        self.assertEqual(upload().status, 503)

    def test_only_the_upload_being_heard_has_an_ffmpeg(self):
        self.write("bin/ffmpeg", FFMPEG).chmod(0o755)
        starts = self.folder / "bin/ffmpeg.starts"
        self.env["PATH"] = f"{self.folder}/bin:{self.env['PATH']}"
        self.start_speech("--max-queue", 3)
        self.addCleanup(self.write, "bin/ffmpeg.log", "")
        uploads = [self.server.send("/inference", form(FOR_FFMPEG), FORM) for _ in range(4)]
        self.server.await_metric("clinfer_requests_queued", 3)
        self.server.ask("/inference", form(FOR_FFMPEG), FORM, status=429)
        self.assertEqual(eventually(lambda: starts.exists() and starts.read_text()), "\n")
        self.write("bin/ffmpeg.log", "")
        for connection in uploads:
            self.assertEqual(connection.getresponse().status, 200)
            connection.close()
        self.assertEqual(starts.read_text(), "\n" * 4)

        stated = "  Duration: 01:00:01.00, start: 0\n"
        self.write("bin/ffmpeg.log", stated)
        reply = self.server.ask("/inference", form(FOR_FFMPEG), FORM, status=413)
        self.assertIn("--max-audio", reply["error"])
        self.write("bin/ffmpeg.log", "Estimating duration from bitrate\n" + stated)
        self.server.ask("/inference", form(FOR_FFMPEG), FORM)


if __name__ == "__main__":
    main()

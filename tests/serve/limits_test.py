"""Who may use the server, its limits, and how it starts and stops."""

import http.client
import json
import signal
import socket

from harness import main
from server_case import (
    ENDLESS,
    LONG_CONTEXT,
    MODEL,
    ServerCase,
    eventually,
    is_refused,
    read_events,
)

COMPLETIONS = "/v1/completions"
SHORT = {"prompt": "a", "max_tokens": 2}


class Access(ServerCase):
    def test_keys(self):
        keys = self.write("my keys", "\ufefffirst-key\r\n\r\n  sécond \r\n".encode("utf-16-le"))
        server = self.serve("--api-key-file", keys)
        for value in b"Bearer first-key", "bearer  sécond".encode():
            server.ask(COMPLETIONS, SHORT, {"Authorization": value})
        wrong = [
            "Bearer ",
            "Bearer first-ke",
            "Bearer first-key2",
            "first-key",
            "Bearer " + "x" * 600,
        ]
        for headers in {}, *({"Authorization": value} for value in wrong):
            response = server.request(COMPLETIONS, SHORT, headers)
            self.assertEqual(
                (response.status, response.headers["WWW-Authenticate"]), (401, "Bearer")
            )
            self.assertEqual(response.body["error"]["code"], "invalid_api_key")
        for path in "/metrics", "/info", "/v1/models", "/nothing":
            server.ask(path, status=401)
        server.ask("/health")
        self.assertNotIn("first-key", server.log())
        arguments = ("serve", "-m", MODEL, "--port", 0, "--api-key-file", self.write("none", " \n"))
        self.assertIn("holds no key", self.clinfer(*arguments, status=2).stderr)

    def test_web_pages_need_permission(self):
        page = "http://localhost:3000"
        server = self.serve("--allow-origin", page + "/", "--allow-host", "proxy.example")
        self.assertIn("listening on http://127.0.0.1:", server.log())
        for origin in "https://page.example", "null", page + "0":
            response = server.request(COMPLETIONS, SHORT, {"Origin": origin})
            self.assertEqual(response.status, 403)
            self.assertIsNone(response.headers["Access-Control-Allow-Origin"])
        asked = {"Origin": page, "Access-Control-Request-Headers": "authorization"}
        response = server.request(COMPLETIONS, None, asked, method="OPTIONS")
        self.assertEqual(response.status, 204)
        self.assertEqual(response.headers["Access-Control-Allow-Headers"], "authorization")
        response = server.request(COMPLETIONS, SHORT, {"Origin": page})
        self.assertEqual(response.headers["Access-Control-Allow-Origin"], page)
        for host in "LOCALHOST:1", "[::1]:80", "proxy.example":
            server.ask("/v1/models", None, {"Host": host})
        for host in "page.example", "localhost.page.example", "127.0.0.1.page.example":
            server.ask("/v1/models", None, {"Host": host}, status=403)


class Limits(ServerCase):
    def test_bad_requests(self):
        server = self.serve("--max-body", 1)
        for body in b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": "\0"}', b"[" * 99999:
            self.assertIn("message", server.ask(COMPLETIONS, body, status=400)["error"])
        server.ask(COMPLETIONS, b"\xef\xbb\xbf" + json.dumps(SHORT).encode())
        self.assertEqual(server.request(COMPLETIONS).headers["Allow"], "POST")
        server.ask("/health", method="HEAD")
        server.ask("/load", {"model": str(MODEL)}, status=404)
        server.ask("/" + MODEL.name.replace(" ", "%20").replace("è", "%C3%A8"), status=404)
        server.ask(COMPLETIONS, SHORT, {"Content-Encoding": "gzip"}, status=415)
        for path, flag in ("/v1/embeddings", "--embed-model"), ("/inference", "--whisper"):
            self.assertIn(flag, str(server.ask(path, {}, status=404)["error"]))

        large = b" " * (8 << 20) + json.dumps(SHORT).encode()
        for body in large, iter([large]):
            self.assertIn(
                "--max-body", server.ask(COMPLETIONS, body, status=413)["error"]["message"]
            )
        server.ask(COMPLETIONS, b"", {"Content-Length": str(1 << 40)}, status=413)
        with server.connect() as connection:
            connection.sendall(b"GET /health HTTP/1.1\r\nLong: " + b"x" * 65536)
            self.assertRegex(connection.recv(12), b"HTTP/1.1 431")

    def test_the_queue_and_clients_that_leave(self):
        server = self.serve(*LONG_CONTEXT, "-np", 1, "--max-queue", 2)
        expected = server.complete("b")
        running = self.occupy(server)
        impatient = server.send(COMPLETIONS, {**ENDLESS, "stream": False})
        server.await_metric("clinfer_requests_queued", 1)
        patient = server.send(COMPLETIONS, {"prompt": "b", "temperature": 0})
        server.await_metric("clinfer_requests_queued", 2)
        response = server.request(COMPLETIONS, SHORT)
        self.assertEqual((response.status, response.headers["Retry-After"]), (429, "1"))
        full = server.ask("/generate", {"inputs": "a"}, status=429)
        self.assertEqual(full["error_type"], "overloaded")
        impatient.close()
        server.await_metric("clinfer_requests_queued", 1)
        running.close()
        self.assertEqual(json.load(patient.getresponse())["choices"][0]["text"], expected)
        patient.close()

        silent = server.send(COMPLETIONS, {**ENDLESS, "stream": False})
        server.await_metric("clinfer_requests_running", 1)
        silent.close()
        server.await_metric("clinfer_requests_running", 0)
        eventually(lambda: server.metric("clinfer_http_requests_total", '"499"') == 3)

    def test_each_answer_takes_a_place_in_the_queue(self):
        server = self.serve(*LONG_CONTEXT, "-np", 1, "--max-queue", 2)
        self.assertEqual(len(server.ask(COMPLETIONS, {**SHORT, "n": 3})["choices"]), 3)
        never = server.ask(COMPLETIONS, {"prompt": ["a", "b"], "n": 2}, status=400)
        self.assertRegex(never["error"]["message"], "3 answers.*--max-queue")
        info = server.ask("/info")
        self.assertEqual((info["max_client_batch_size"], info["max_concurrent_requests"]), (3, 3))
        running = self.occupy(server)
        server.ask(COMPLETIONS, {**SHORT, "n": 3}, status=429)
        fitting = server.send(COMPLETIONS, {**SHORT, "n": 2})
        server.await_metric("clinfer_requests_queued", 2)
        running.close()
        self.assertEqual(len(json.load(fitting.getresponse())["choices"]), 2)
        fitting.close()

    def test_connections(self):
        server = self.serve("--max-connections", 2)
        held = [server.send("/health") for _ in range(2)]
        for connection in held:
            connection.getresponse().read()
        self.assertIn("--max-connections", server.ask("/health", status=503)["error"])
        for connection in held:
            connection.request("GET", "/health")
            self.assertEqual(connection.getresponse().status, 200)
            connection.close()
        eventually(lambda: server.request("/health").status == 200)

    def test_only_the_clients_silence_times_out(self):
        server = self.serve(*LONG_CONTEXT, "-np", 1, "--timeout", 1)
        running = server.send(COMPLETIONS, {**ENDLESS, "stream": False})
        server.await_metric("clinfer_requests_running", 1)
        waiting = [server.send(COMPLETIONS, {**SHORT, "stream": s}) for s in (False, True)]
        server.await_metric("clinfer_requests_queued", 2)
        partial = b"POST /generate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        for sent, reply in (b"", b""), (partial, b"HTTP/1.1 408"):
            with server.connect() as idle:
                idle.sendall(sent)
                self.assertEqual(idle.recv(12), reply)
        running.close()
        self.assertIn("choices", json.load(waiting[0].getresponse()))
        self.assertEqual(read_events(waiting[1].getresponse())[-1], "[DONE]")
        for connection in waiting:
            connection.close()


class Life(ServerCase):
    def test_mistakes_in_starting(self):
        def mistake(*arguments, status=2):
            return self.clinfer("serve", *arguments, status=status).stderr

        self.use_private_cache()
        self.env = {k: v for k, v in self.env.items() if not k.startswith("HF_")}
        self.assertIn("no model", mistake("--port", 0))
        self.assertIn("no model", mistake("--alias", "mine"))
        self.assertIn("No such file", mistake("--model-id", "models/absent.gguf", "--port", 0))
        self.assertIn("--uri", mistake("-m", MODEL, "--no-http"))
        self.assertIn("--whisper or --voice", mistake("-m", MODEL, "--uri", "tcp://127.0.0.1:0"))
        self.assertIn("HOST:PORT", mistake("--whisper", "x", "--no-http", "--uri", "10300"))
        self.assertIn("No such file", mistake("-m", self.folder / "absent.gguf", "--port", 0))
        with socket.create_server(("127.0.0.1", 0)) as taken:
            message = mistake("-m", MODEL, "--port", taken.getsockname()[1], status=1)
        self.assertRegex(message, "(?s)already in use.*--port")
        placement = self.clinfer("serve", "-m", MODEL, "--platform", "cpu", "--dry-run").stdout
        self.assertIn("each of 16 sequences", placement)

    def test_sigterm_finishes_what_has_begun(self):
        server = self.serve(*LONG_CONTEXT, "-np", 1)
        expected = server.complete("b")
        kept_alive = server.send("/health")
        kept_alive.getresponse().read()
        running = self.occupy(server)
        waiting = server.send(COMPLETIONS, {"prompt": "b", "temperature": 0})
        server.await_metric("clinfer_requests_queued", 1)
        server.process.terminate()
        eventually(lambda: is_refused(server))
        kept_alive.request("GET", "/health")
        self.assertEqual(kept_alive.getresponse().status, 503)
        running.close()
        self.assertEqual(json.load(waiting.getresponse())["choices"][0]["text"], expected)
        self.assertEqual(server.process.wait(), 0)
        waiting.close()

    def test_a_second_signal_stops_at_once(self):
        server = self.serve(*LONG_CONTEXT)
        running = self.occupy(server)
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: is_refused(server))
        server.process.send_signal(signal.SIGINT)
        self.assertEqual(server.process.wait(), 1)
        self.assertRaises((http.client.IncompleteRead, ConnectionError), running.response.read)

    def test_an_idle_model_is_unloaded_and_comes_back(self):
        server = self.serve("--idle-unload", 1)
        expected = server.complete("a")
        server.await_metric("clinfer_model_loaded", 0)
        loads = server.metric("clinfer_model_loads_total")
        self.assertEqual(server.complete("a"), expected)
        self.assertEqual(server.metric("clinfer_model_loads_total"), loads + 1)


if __name__ == "__main__":
    main()

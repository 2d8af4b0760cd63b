"""Tests that start `clinfer serve` on a free port and talk to it with the standard library."""

import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from harness import CLINFER, SOURCE, TestCase, built_with, missing
from tiny_model import write_tiny_llama

sys.path.append(str(SOURCE / "tests/model"))
from families import FAMILIES, folder_tensors, write_folder

_folder = tempfile.TemporaryDirectory(prefix="clinfer-test-")
unittest.addModuleCleanup(_folder.cleanup)
MODEL = write_tiny_llama(Path(_folder.name) / "tiny modèle.gguf")

PATIENCE = 600
# With this context, an answer without a limit outlasts any test.
LONG_CONTEXT = ("-c", 100_000)
ENDLESS = {"prompt": "a", "max_tokens": -1, "ignore_eos": True, "stream": True}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_refused(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


def read_events(response):
    """The data of each server-sent event."""
    named = r'(?m)^event: (\S+)\n(?=data: {"type":"\1")'
    parts = re.sub(named, "", response.read().decode()).split("\n\n")
    parts = [part for part in parts if not part.startswith(":")]
    assert parts.pop() == "" and all(part.startswith("data: ") for part in parts), parts
    return [part[6:] if part == "data: [DONE]" else json.loads(part[6:]) for part in parts]


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, without waiting for the response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body) if isinstance(body, (dict, list)) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def request(self, *arguments, **options):
        """The response, with `body`: a list of events, JSON, or bytes."""
        connection = self.send(*arguments, **options)
        response = connection.getresponse()
        kind = response.getheader("Content-Type", "")
        response.body = read_events(response) if "event-stream" in kind else response.read()
        if kind == "application/json" and response.body:
            response.body = json.loads(response.body)
        if kind == "application/x-ndjson":
            response.body = [json.loads(line) for line in response.body.splitlines()]
        connection.close()
        return response

    def ask(self, *arguments, status=200, **options):
        response = self.request(*arguments, **options)
        assert response.status == status, (response.status, response.body, arguments)
        return response.body

    def complete(self, prompt, **options):
        body = {"prompt": prompt, "temperature": 0, **options}
        return self.ask("/v1/completions", body)["choices"][0]["text"]

    def metric(self, name, label=""):
        """The sum of the samples whose labels contain `label`."""
        samples = re.findall(rf"^{name}({{.*}})? (\S+)$", self.ask("/metrics").decode(), re.M)
        return sum(float(value) for labels, value in samples if label in labels)

    def await_metric(self, name, value):
        eventually(lambda: self.metric(name) == value)


class Server(Client):
    def __init__(self, program, arguments, env, folder):
        self.log_file = Path(tempfile.mkdtemp(dir=folder)) / "log"
        with self.log_file.open("w") as log:
            command = [*program, "serve", "--port", "0", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=env, stderr=log)
        protocol = "tcp" if "--no-http" in arguments else "http"
        eventually(lambda: self.ports(protocol) or self.process.poll() is not None)
        assert self.ports(protocol), self.log()
        super().__init__(self.ports(protocol)[0])

    def log(self):
        return self.log_file.read_text(errors="replace")

    def ports(self, protocol):
        return [int(n) for n in re.findall(rf"listening on {protocol}://.*:(\d+)\n", self.log())]

    def stop(self):
        """Unless the test has seen it end, it must end cleanly now."""
        if self.process.returncode is not None:
            return
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()


class ServerCase(TestCase):
    program = CLINFER

    def setUp(self):
        if not built_with("MHD"):
            missing("libmicrohttpd")
        super().setUp()

    def start(self, *arguments):
        server = Server([self.program], arguments, self.environment(), self.folder)
        self.addCleanup(server.stop)
        return server

    def serve(self, *options, model=MODEL):
        """On the CPU."""
        return self.start("-m", model, "--platform", "cpu", "-t", 1, *options)

    def write_family(self, family):
        """A tiny model's folder."""
        config = FAMILIES[family]
        return write_folder(self.folder / family, config, folder_tensors(config))

    def occupy(self, server):
        """Starts an answer that goes on until the returned connection is closed."""
        connection = server.send("/v1/completions", ENDLESS)
        self.addCleanup(connection.close)
        connection.response = connection.getresponse()
        self.assertTrue(connection.response.readline().startswith(b"data: "))
        return connection

    def run_alone(self, prompt, *options, model=MODEL):
        """What `clinfer run` answers."""
        arguments = ("run", "-m", model, "--platform", "cpu", "-t", 1, "--temp", 0, "-p", prompt)
        return self.clinfer_json(*arguments, *options)

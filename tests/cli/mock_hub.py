"""A stand-in for the Hugging Face hub on a loopback port, which can be told to misbehave."""

import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Optional
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "owner/repo"
COMMIT = "c0ffee" + "0" * 34


class Request(NamedTuple):
    file: Optional[str]  # None for the description of the repository
    range: Optional[str]
    authorization: Optional[str]


class Handler(BaseHTTPRequestHandler):
    server: "MockHub"

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def answer(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        hub, path = self.server, unquote(urlsplit(self.path).path)
        prefix = f"/{hub.repository}/resolve/{hub.commit}/"
        revision = f"/revision/{quote(hub.revision, safe='')}" if hub.revision else ""
        file = path.removeprefix(prefix) if path.startswith(prefix) else None
        hub.requests.append(Request(file, self.headers["Range"], self.headers["Authorization"]))
        if hub.failures:
            self.answer(hub.failures.pop(0), b"<html>an error page</html>", **hub.failure_headers)
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401)
        elif urlsplit(self.path).path == f"/api/models/{hub.repository}{revision}":
            self.answer(200, hub.description())
        elif file is None or file not in hub.files:
            self.answer(404)
        elif hub.redirect_to:
            self.answer(302, b"moved", Location=hub.redirect_to + self.path)
        else:
            self.send_file(hub.files[file])

    def send_file(self, content: bytes) -> None:
        hub, status, headers = self.server, 200, {}
        if self.headers["Range"] and hub.honours_ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            if start >= len(content):
                self.answer(416)
                return
            headers["Content_Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            status, content = 206, content[start:]
        headers["Content_Length"] = str(len(content))
        cut = hub.cuts.pop(0) if hub.cuts else len(content)
        self.answer(status, content[:cut], **headers)
        if cut < len(content) and hub.pauses:
            hub.paused.set()
            hub.resume.wait()
            self.wfile.write(content[cut:])


class MockHub(ThreadingHTTPServer):
    def __init__(
        self, files: dict[str, bytes], certificate: Optional[Path] = None, port: int = 0
    ) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.files = files
        self.repository, self.commit = REPOSITORY, COMMIT
        self.requests: list[Request] = []
        self.revision = self.token = self.redirect_to = self.listed_hash = ""
        self.raw_description = b""
        self.states_sizes = self.honours_ranges = True
        self.failures: list[int] = []  # statuses of the next answers
        self.failure_headers: dict[str, str] = {}
        self.cuts: list[int] = []  # where the next bodies break off,
        self.pauses = False  # or set `paused` and wait for `resume`
        self.paused, self.resume = threading.Event(), threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def description(self) -> bytes:
        siblings: list[dict[str, Any]] = []
        for name, content in self.files.items():
            sha256 = self.listed_hash or hashlib.sha256(content).hexdigest()
            facts = {"size": len(content), "lfs": {"sha256": sha256}}
            siblings.append({"rfilename": name, **(facts if self.states_sizes else {})})
        whole = json.dumps({"sha": self.commit, "siblings": siblings}).encode()
        return self.raw_description or whole

    def fetched(self) -> list[str]:
        return sorted(request.file for request in self.requests if request.file)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients that hang up are part of the tests."""

    def stop(self) -> None:
        self.resume.set()
        self.shutdown()
        self.server_close()

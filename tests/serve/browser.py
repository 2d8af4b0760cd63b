"""Drives a headless Chromium through the DevTools protocol, over a pair of pipes."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import missing

PATIENCE = 120
PROGRAMS = ("chromium-headless-shell", "chromium", "/usr/lib64/chromium-browser/headless_shell")
# It opens only the test's own server, and may run as root in a container.
FLAGS = (
    "--headless",
    "--no-sandbox",
    "--no-zygote",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--mute-audio",
    "--remote-debugging-pipe",
)


class Browser:
    def __init__(self, folder: Path) -> None:
        program = next(filter(shutil.which, PROGRAMS), None) or missing("Chromium")
        self.log = folder / "browser.log"
        # Its commands come on descriptor 3, and its replies leave on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2 </dev/null', "sh", program, *FLAGS]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"--user-data-dir={folder / 'profile'}"],
                env={"PATH": os.environ["PATH"], "HOME": str(folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self.process.stdin and self.process.stdout
        self.commands, self.replies = self.process.stdin, self.process.stdout
        self.unread, self.count = b"", 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            ready = select.select([self.replies], [], [], PATIENCE)[0]
            more = ready and os.read(self.replies.fileno(), 1 << 16)
            assert more, self.log.read_text()
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method: str, **parameters: Any) -> Any:
        self.count += 1
        message = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.commands.write(json.dumps(message).encode() + b"\0")
        self.commands.flush()
        while (reply := self.receive()).get("id") != self.count:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url: str) -> None:
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, script: str) -> Any:
        """`$` selects an element, and a promise is awaited."""
        script = "var $ = (selector) => document.querySelector(selector); " + script
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def await_value(self, expression: str) -> Any:
        """Its first value that counts as true."""
        return self.evaluate(
            f"new Promise(function look(done) {{ const value = {expression}; "
            "value ? done(value) : setTimeout(look, 30, done); })"
        )

    def type(self, selector: str, text: str) -> None:
        self.evaluate(f"$('{selector}').focus(); $('{selector}').select()")
        self.call("Input.insertText", text=text)

    def press_enter(self) -> None:
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")

    def choose_file(self, selector: str, path: Path) -> None:
        root = self.call("DOM.getDocument")["root"]["nodeId"]
        node = self.call("DOM.querySelector", nodeId=root, selector=selector)
        self.call("DOM.setFileInputFiles", files=[str(path)], **node)

    def close(self) -> None:
        """The end of its commands ends it."""
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()

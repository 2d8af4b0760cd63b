"""Measure one stream and several at once through `clinfer serve`. A benchmark, not a test.

    streams.py [--streams 8] [--temperature 0 1] -- clinfer serve -m MODEL [OPTION]...

Prints the medians in tokens a second, from the first request sent to the last byte received.
"""

import argparse
import http.client
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_numbers = itertools.count(1000)


def stream(port: int, options: dict[str, Any]) -> int:
    """Returns the number of tokens. No two prompts are the same."""
    body = {
        "prompt": f"{next(_numbers)} cats",
        "stream": True,
        "stream_options": {"include_usage": True},
        "ignore_eos": True,
        **options,
    }
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body))
    events = connection.getresponse().read().decode().split("\n\n")
    connection.close()
    if events[-2:] != ["data: [DONE]", ""]:
        sys.exit(f"the stream failed: {events[-2:]}")
    return int(json.loads(events[-3].removeprefix("data: "))["usage"]["completion_tokens"])


def rate(port: int, streams: int, options: dict[str, Any]) -> float:
    with ThreadPoolExecutor(streams) as pool:
        began = time.perf_counter()
        tokens = sum(pool.map(stream, [port] * streams, [options] * streams))
        return tokens / (time.perf_counter() - began)


def wait_for_port(server: "subprocess.Popen[str]") -> int:
    for line in server.stderr or ():
        print(line, end="", file=sys.stderr)
        if found := re.search(r"listening on http://.*:(\d+)$", line):
            return int(found[1])
    sys.exit("the server did not start")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure concurrent streams of clinfer serve.")
    parser.add_argument("command", nargs="+", help="that starts the server")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--temperature", type=float, nargs="+", default=[0])
    parser.add_argument("-n", type=int, nargs="+", default=[128], help="tokens in each answer")
    parser.add_argument("-r", type=int, default=3, help="repetitions, after one to warm up")
    given = parser.parse_args()
    command = [*given.command, "--port", "0", "-np", str(given.streams), "--no-cpu-fallback"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = wait_for_port(server)
            for streams in range(1, given.streams + 1):
                rate(port, streams, {"max_tokens": 8, "temperature": 0})
            for tokens, temperature in itertools.product(given.n, given.temperature):
                options = {"max_tokens": tokens, "temperature": temperature}
                one, many = (
                    statistics.median(
                        [rate(port, streams, options) for _ in range(given.r + 1)][1:]
                    )
                    for streams in (1, given.streams)
                )
                print(
                    f"{tokens} tokens at temperature {temperature:g}: one stream {one:.0f}, "
                    f"{given.streams} streams {many:.0f}, {many / one:.2f}x",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()

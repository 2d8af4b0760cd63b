"""Measure one stream and several at once through `clinfer serve`. A benchmark, not a test.

    streams.py [--streams 8] [--temperature 0 1] [--long N] -- clinfer serve -m MODEL [OPTION]...

Prints the medians in tokens a second, from the first request sent to the last byte received.
With --long, also how fast such a prompt is read beside the streams, and their longest pause.
"""

import argparse
import http.client
import itertools
import json
import re
import statistics
import subprocess
import sys
import threading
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


def longest_pause(port: int, reading: threading.Event, done: threading.Event) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = {"prompt": f"{next(_numbers)} cats", "stream": True, "ignore_eos": True}
    connection.request("POST", "/v1/completions", json.dumps({**body, "max_tokens": 1 << 20}))
    response, last, longest = connection.getresponse(), time.perf_counter(), 0.0
    while not done.is_set() and response.readline():
        now = time.perf_counter()
        longest, last = max(longest, now - last if reading.is_set() else 0), now
    connection.close()
    return longest


def read_beside(port: int, tokens: int, streams: int) -> tuple[float, float]:
    reading, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(streams + 1) as pool:
        pauses = [pool.submit(longest_pause, port, reading, done) for _ in range(streams)]
        time.sleep(0.5)
        reading.set()
        began = time.perf_counter()
        stream(port, {"prompt": [next(_numbers) % 256] * tokens, "max_tokens": 1})
        seconds = time.perf_counter() - began
        done.set()
    return tokens / seconds, max((pause.result() for pause in pauses), default=0)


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
    parser.add_argument("--long", type=int, default=0, help="tokens in a long prompt")
    given = parser.parse_args()
    command = [*given.command, "--port", "0", "-np", str(given.streams), "--no-cpu-fallback"]
    command.append("--no-speculation")  # random weights repeat themselves
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = wait_for_port(server)
            for streams in range(1, given.streams + 1):
                rate(port, streams, {"max_tokens": 8, "temperature": 0})
            for others in [0, given.streams - 1] * (given.r + 1 if given.long else 0):
                speed, pause = read_beside(port, given.long, others)
                print(f"a prompt beside {others} streams: {speed:.0f}, pause {pause * 1e3:.0f} ms")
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

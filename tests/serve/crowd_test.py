"""16 clients make 2,000 requests, some malformed and some abandoned."""

import os
import random
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import main
from server_case import ENDLESS, ServerCase, eventually

CLIENTS, ROUNDS, REQUESTS_IN_A_ROUND = 16, 5, 400
WORDS = "the sea is calm tonight tide full moon lies fair upon straits".split()
HEAD = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
BROKEN = [
    b"\x16\x03\x01\x02\x00\r\n\r\n",
    b"GET\r\n\r\n",
    HEAD[:30],
    HEAD + b"Content-Length: 50\r\n\r\n{",
    HEAD + b"Content-Length: -1\r\n\r\n",
    HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
]


def make_prompts():
    """Of many lengths, and many with the same start."""
    pick = random.Random(1)
    starts = ["", *(" ".join(pick.choices(WORDS, k=count)) for count in (4, 45))]
    return [
        f"{pick.choice(starts)} {' '.join(pick.choices(WORDS, k=pick.choice((1, 3, 20))))}"
        for _ in range(40)
    ]


def answer(server, kind, prompt, count):
    if kind == "tgi":
        body = {"inputs": prompt, "parameters": {"max_new_tokens": count}}
        return server.ask("/generate", body)["generated_text"]
    if kind == "plain":
        return server.complete(prompt, max_tokens=count)
    body = {"prompt": prompt, "max_tokens": count, "temperature": 0, "stream": True}
    return "".join(
        event["choices"][0]["text"] for event in server.ask("/v1/completions", body)[:-1]
    )


def misbehave(server, pick):
    way = pick.randrange(4)
    if way == 0:
        body = pick.choice([b'{"prompt": ', b'{"prompt": [999]}', b'{"prompt": "a", "n": 0}'])
        server.ask("/v1/completions", body, status=400)
    elif way == 1:
        with server.connect() as connection:
            connection.sendall(pick.choice(BROKEN))
    else:
        connection = server.send("/v1/completions", {**ENDLESS, "stream": way == 2})
        if way == 2:
            connection.getresponse().readline()
        if pick.random() < 0.5:  # with a reset
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()


class Crowd(ServerCase):
    def test_each_gets_its_own_answer_and_nothing_leaks(self):
        options = ("-c", 512, "-ctk", "f32", "-ctv", "f32")
        cases = [(prompt, 4 + index % 13) for index, prompt in enumerate(make_prompts())]
        expected = [self.run_alone(p, "--raw", "-n", n, *options)["text"] for p, n in cases]
        self.assertGreater(len(set(expected)), 35)
        server = self.serve(*options)
        process = Path(f"/proc/{server.process.pid}")

        def held():
            return [len(os.listdir(process / folder)) for folder in ("fd", "task")]

        def request(seed):
            pick = random.Random(seed)
            if pick.random() < 0.2:
                return misbehave(server, pick)
            index, kind = pick.randrange(len(cases)), pick.choice(["tgi", "plain", "stream"])
            self.assertEqual(answer(server, kind, *cases[index]), expected[index], (seed, kind))

        at_rest, kilobytes = held(), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            for first in range(0, ROUNDS * REQUESTS_IN_A_ROUND, REQUESTS_IN_A_ROUND):
                list(pool.map(request, range(first, first + REQUESTS_IN_A_ROUND)))
                eventually(lambda: held() == at_rest)
                status = (process / "status").read_text()
                kilobytes.append(int(re.search(r"RssAnon:\s+(\d+)", status)[1]))
        print("resident KiB after each round:", kilobytes)
        self.assertLess(kilobytes[-1] - kilobytes[0], 2048)
        self.assertEqual(server.metric("clinfer_requests_running"), 0)
        tokens = server.metric("clinfer_generated_tokens_total")
        self.assertGreater(tokens, server.metric("clinfer_steps_total"))
        self.assertGreater(server.metric("clinfer_prompt_tokens_cached_total"), 0)


if __name__ == "__main__":
    main()

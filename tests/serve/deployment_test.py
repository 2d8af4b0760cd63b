"""The examples in doc/deploy. container.py tries the Containerfile."""

import re
import shlex
import shutil
import socket
import subprocess

from harness import CLINFER, SOURCE, main, missing
from server_case import LONG_CONTEXT, Client, ServerCase, eventually, is_refused

EXAMPLES = SOURCE / "doc/deploy"
NGINX_MAIN = """
daemon off; master_process off; pid pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d;
    scgi_temp_path e;
    include site.conf;
}
"""


class Deployment(ServerCase):
    def start_nginx(self, servers):
        nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or missing("nginx")
        with socket.create_server(("127.0.0.1", 0)) as spare:
            front = Client(spare.getsockname()[1])
        ports = {"8080": front.port, "8081": servers[0].port, "8082": servers[1].port}
        site = (EXAMPLES / "nginx.conf").read_text()
        self.write("site.conf", re.sub(r"808\d", lambda found: str(ports[found[0]]), site))
        arguments = ["-e", "stderr", "-p", self.folder, "-c", self.write("main.conf", NGINX_MAIN)]
        process = subprocess.Popen([nginx, *arguments])
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        eventually(lambda: process.poll() is not None or not is_refused(front))
        return front

    def test_nginx_spreads_requests_and_passes_over_a_server_that_is_full_or_gone(self):
        servers = [self.serve(*LONG_CONTEXT, "-np", 1, "--max-queue", 0) for _ in range(2)]
        front = self.start_nginx(servers)
        expected = self.run_alone("Hello", "--raw", "-n", 16)["text"]
        streams = [self.occupy(front), self.occupy(front)]
        self.assertEqual([server.metric("clinfer_requests_running") for server in servers], [1, 1])
        front.ask("/v1/completions", {"prompt": "a"}, status=429)
        for stream in streams:
            stream.close()
        for server in servers:
            server.await_metric("clinfer_requests_running", 0)

        direct = self.occupy(servers[0])
        self.assertEqual([front.complete("Hello") for _ in range(4)], [expected] * 4)
        direct.close()
        servers[0].stop()
        self.assertEqual([front.complete("Hello") for _ in range(4)], [expected] * 4)
        front.ask("/v1/models", None, {"Host": "page.example"}, status=403)
        front.ask("/v1/models", None, {"Origin": "https://page.example"}, status=403)

    def test_the_examples_use_options_that_exist(self):
        unit = re.search(r"^ExecStart=\S+ (.*)", (EXAMPLES / "clinfer.service").read_text(), re.M)
        compose = re.search(
            r"command: >-\n((?: {6}.*\n)+)", (EXAMPLES / "compose.yaml").read_text()
        )
        for command in unit[1], compose[1]:
            self.assertIn("clinfer serve", self.clinfer(*shlex.split(command), "--help").stdout)

    def test_systemd_accepts_the_unit(self):
        if not shutil.which("systemd-analyze"):
            self.skipTest("this system has no systemd")
        text = (EXAMPLES / "clinfer.service").read_text()
        text = text.replace("/usr/local/bin/clinfer", f'"{CLINFER}"').replace("#Load", "Load")
        command = ["systemd-analyze", "verify", self.write("clinfer.service", text)]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertNotIn("clinfer.service", result.stderr)


if __name__ == "__main__":
    main()

"""`serve --zeroconf` with Avahi's own client library, on a private D-Bus where a stand-in takes the
daemon's place. So nothing is sent on any network."""

import ctypes as C
import shutil
import subprocess
import sys
import threading

from harness import BUILD, SOURCE, main, missing
from server_case import ServerCase, eventually

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import write_tiny_whisper  # noqa: E402

BUS = """<busconfig><listen>unix:path={}</listen><auth>EXTERNAL</auth><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
KINDS = {"i": C.c_int32, "u": C.c_uint32, "q": C.c_uint16, "s": C.c_char_p, "o": C.c_char_p}
RUNNING, ESTABLISHED, COLLISION = 2, 2, 3
ANSWERS = {
    "GetAPIVersion": [("u", 0x0204)],
    "GetState": [("i", RUNNING)],
    "EntryGroupNew": [("o", b"/group")],
}


class Daemon(threading.Thread):
    """Notes each call with its leading arguments. The first name that is committed is taken."""

    def __init__(self, address):
        super().__init__()
        self.library, self.calls, self.stopping = C.CDLL("libdbus-1.so.3"), [], False
        self.bus = self.pointer("connection_open_private", address.encode(), None)
        self.library.dbus_bus_register(self.bus, None)
        self.library.dbus_bus_request_name(self.bus, b"org.freedesktop.Avahi", 0, None)
        self.start()

    def pointer(self, name, *arguments):
        function = self.library[f"dbus_{name}"]
        function.restype = C.c_void_p
        return C.c_void_p(function(*arguments))

    def text(self, message, field):
        return (
            C.cast(self.pointer(f"message_get_{field}", message), C.c_char_p).value or b""
        ).decode()

    def transfer(self, function, leading, values):
        pairs = [item for kind, value in values for item in (ord(kind), C.byref(value))]
        function(*leading, *pairs, 0)

    def send(self, message, values):
        typed = [(kind, KINDS[kind](value)) for kind, value in values]
        self.transfer(self.library.dbus_message_append_args, [message], typed)
        self.library.dbus_connection_send(self.bus, message, None)

    def answer(self, call):
        member, kinds = self.text(call, "member"), self.text(call, "signature").split("a")[0]
        values = [(kind, KINDS[kind]()) for kind in kinds]
        self.transfer(self.library.dbus_message_get_args, [call, None], values)
        self.calls.append((member, *(value.value for _, value in values)))
        is_group = self.text(call, "path") == "/group"
        answer = [("i", 0)] if is_group and member == "GetState" else ANSWERS.get(member, [])
        self.send(self.pointer("message_new_method_return", call), answer)
        if member == "Commit":
            where = b"/group", b"org.freedesktop.Avahi.EntryGroup", b"StateChanged"
            state = COLLISION if self.calls.count(("Commit",)) == 1 else ESTABLISHED
            signal = self.pointer("message_new_signal", *where)
            self.library.dbus_message_set_destination(signal, self.text(call, "sender").encode())
            self.send(signal, [("i", state), ("s", b"")])

    def run(self):
        while not self.stopping and self.library.dbus_connection_read_write(self.bus, 50):
            while message := self.pointer("connection_pop_message", self.bus):
                if self.library.dbus_message_get_type(message) == 1:
                    self.answer(message)
        self.library.dbus_connection_close(self.bus)

    def stop(self):
        self.stopping = True
        self.join()

    def services(self):
        return [call[1:] for call in self.calls if call[0] == "AddService"]


class Zeroconf(ServerCase):
    def setUp(self):
        super().setUp()
        if "\nHAVE_AVAHI_TRUE=''" not in (BUILD / "config.log").read_text(errors="replace"):
            missing("Avahi's client library")
        self.address = f"unix:path={self.folder / 'bus'}"
        model = write_tiny_whisper(self.folder / "model")
        self.options = ["--whisper", model, "--platform", "cpu", "--no-http", "--zeroconf", "--uri"]

    def environment(self, changes=None):
        return {**super().environment(changes), "DBUS_SYSTEM_BUS_ADDRESS": self.address}

    def start_bus(self):
        if not shutil.which("dbus-daemon"):
            missing("dbus-daemon")
        config = self.write("bus.conf", BUS.format(self.folder / "bus"))
        command = ["dbus-daemon", "--config-file", config, "--print-address"]
        bus = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(bus.terminate)
        bus.stdout.readline()

    def start_daemon(self):
        daemon = Daemon(self.address)
        self.addCleanup(daemon.stop)
        return daemon

    def test_it_is_announced_under_a_free_name_for_as_long_as_it_runs(self):
        self.start_bus()
        daemon = self.start_daemon()
        server = self.start(*self.options, "tcp://0.0.0.0:0")
        eventually(lambda: "announced by Zeroconf as" in server.log())
        (*_, name, kind, domain, host, port), second = daemon.services()
        self.assertEqual(
            (kind, domain, host, [port]), (b"_wyoming._tcp", b"", b"", server.ports("tcp"))
        )
        self.assertRegex(name, rb"\Aclinfer-.*-%d\Z" % port)
        self.assertEqual(second[3], name + b" #2")

        daemon.stop()
        eventually(lambda: "until avahi-daemon runs" in server.log())
        daemon = self.start_daemon()
        eventually(daemon.services)
        server.stop()
        self.assertEqual(daemon.calls[-1], ("Free",))

    def test_what_cannot_be_announced_is_refused(self):
        hidden = self.clinfer("serve", *self.options, "tcp://127.0.0.1:0", status=2)
        self.assertIn("a --uri that others can reach", hidden.stderr)
        busless = self.clinfer("serve", *self.options, "tcp://0.0.0.0:0", status=1)
        self.assertIn("cannot reach Avahi", busless.stderr)


if __name__ == "__main__":
    main()

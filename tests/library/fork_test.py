"""The library in a child that was forked without exec, as Python's multiprocessing does."""

import json
import os
import signal

from binding import NO_DEVICE, Compute, failure_of, in_host
from harness import TestCase, main
from host_test import MATRIX, SQUARE, OwnOpenCL

PATIENCE = 120
SIDE = 200  # enough for several threads


def in_child(scene):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(PATIENCE)
            os.write(writer, json.dumps(scene()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    assert os.waitpid(child, 0)[1] == 0, "the child hung or crashed"
    return json.loads(os.read(reader, 1 << 16))


def use(compute=None, free=False):
    compute = compute or Compute()
    result = compute.square(MATRIX, 2), compute.report()
    if free:
        compute.library.clinfer_compute_free(compute.handle)
    return result


class OnPocl(TestCase):
    def setUp(self):
        super().setUp()
        self.use_drivers("pocl")
        self.env["CLINFER_PLATFORM"] = "pocl"

    def assert_on_cpu(self, result):
        square, report = result
        self.assertEqual((square, report["ops"][1]), (SQUARE, 1))
        self.assertIn("forked after OpenCL was started", report["fallbacks"][0])

    def test_new_and_inherited_handles_work_on_the_cpu_and_the_parent_keeps_the_device(self):
        def scene():
            early, compute = in_child(use), Compute()
            use(compute)
            children = [in_child(lambda old=old: use(old, free=True)) for old in (None, compute)]
            return early, children, use(compute)

        early, children, parent = in_host(self, scene)
        self.assertEqual((early[1]["ops"], parent[1]["ops"]), ([1, 0], [2, 0]))
        for result in children:
            self.assert_on_cpu(result)

    def test_a_driver_that_the_host_started(self):
        def scene():
            OwnOpenCL().context()
            return in_child(use)

        self.assert_on_cpu(in_host(self, scene))

    def test_without_fallback_it_fails_with_the_reason(self):
        def scene():
            use(compute := Compute())
            return [in_child(lambda old=old: failure_of(use, old)) for old in (None, compute)]

        self.env["CLINFER_POLICY"] = self.write("policy.yaml", "fallback: fail\n")
        for status, why in in_host(self, scene):
            self.assertEqual(status, NO_DEVICE)
            self.assertIn("forked", why)


class OnCpu(TestCase):
    def test_an_inherited_handle_gets_threads_of_its_own(self):
        def work(compute):
            values = set(compute.square([1] * SIDE**2, SIDE))
            return list(values), len(os.listdir("/proc/self/task")) > 1

        def work_and_free(compute):
            results = [work(compute) for _ in range(3)]
            compute.library.clinfer_compute_free(compute.handle)
            return results

        def scene():
            compute = Compute()
            return work(compute), in_child(lambda: work_and_free(compute))

        self.env.update(CLINFER_PLATFORM="cpu")
        parent, child = in_host(self, scene)
        self.assertEqual((parent[0], child), ([SIDE], [parent] * 3))


if __name__ == "__main__":
    main()

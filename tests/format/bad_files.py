"""A file that is cut short, damaged or of another kind gets one message and exit 2."""

import json
import struct

from harness import TestCase, main
from model_files import Raw, Tensor, write_gguf, write_safetensors
from tiny_model import write_tiny_llama

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
WEB_PAGE = "\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"
TENSOR = {"a": Tensor((4,), [1.0] * 4)}


class Case(TestCase):
    def assert_refused(self, model, cause, named=None):
        result = self.clinfer("run", "-m", model, "-p", "hi", "-dev", "none", status=2)
        self.assertEqual(result.stdout, "")
        first, *hint = result.stderr.splitlines()
        self.assertIn(str(named or model), first)
        self.assertIn(cause, first)
        self.assertLessEqual(len(hint), 1, result.stderr)


class Gguf(Case):
    def test_other_kinds(self):
        for content, cause in [
            ("", "empty"),
            (LFS_POINTER, "Git LFS pointer"),
            (WEB_PAGE, "HTML page"),
            (b"PK\3\4" + bytes(60), "PyTorch"),
            (b"lmgg" + bytes(60), "whisper.cpp"),
            ("Once upon a time", "not a GGUF file"),
            (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
            (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
            (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "damaged"),
        ]:
            with self.subTest(cause):
                self.assert_refused(self.write("model.gguf", content), cause)

    def test_missing(self):
        self.assert_refused(self.folder / "absent.gguf", "No such file")

    def test_truncated(self):
        whole = write_tiny_llama(self.folder / "whole.gguf", layers=1).read_bytes()
        for size in (6, 20, 100, 3000, len(whole) // 2, len(whole) - 1):
            with self.subTest(size):
                self.assert_refused(self.write("cut.gguf", whole[:size]), "truncated")

    def part(self, name, number, tensors=TENSOR):
        keys = {"split.no": Raw(2, bytes([number, 0])), "split.count": Raw(2, b"\2\0")}
        return write_gguf(self.folder / name, keys | {"split.tensors.count": 2}, tensors)

    def test_split(self):
        self.assert_refused(self.part("renamed.gguf", 0), "must end in -00001-of-00002.gguf")
        first, second = self.part("m-00001-of-00002.gguf", 0), "m-00002-of-00002.gguf"
        self.assert_refused(first, "part 2 of 2 of a split model is missing", named=second)
        self.part(second, 0)
        self.assert_refused(first, "this is part 1 of 2", named=second)
        self.part(second, 1, {})
        self.assert_refused(first, "1 tensors instead of 2")
        self.part(second, 1)
        self.assert_refused(first, "two tensors named a", named=self.folder)


class Folder(Case):
    def test_missing_files(self):
        self.assert_refused(self.folder, "no config.json")
        self.write("config.json", "{}")
        self.assert_refused(self.folder, "no model.safetensors")
        self.write("model.safetensors.index.json", json.dumps({"weight_map": {"a": "one.st"}}))
        self.assert_refused(self.folder, "No such file", named=self.folder / "one.st")

    def test_a_shard_must_be_in_the_folder(self):
        self.write("m/config.json", "{}")
        write_safetensors(self.folder / "outside", TENSOR)
        shards = {"weight_map": {"a": "../outside"}}
        index = self.write("m/model.safetensors.index.json", json.dumps(shards))
        self.assert_refused(index.parent, "not in a file of this folder", named=index)

    def test_bad_configuration(self):
        for content, cause in [
            ('{"model_type": ', "truncated"),
            ('{\n"a": 1,\n}', "line 3"),
            ("[]", "not a JSON object"),
            (WEB_PAGE, "HTML page"),
        ]:
            with self.subTest(cause):
                self.assert_refused(self.folder, cause, named=self.write("config.json", content))

    def test_bad_weights(self):
        def with_header(names="a", **entry):
            entry = {"dtype": "F32", "data_offsets": [0, 16]} | entry
            header = json.dumps(dict.fromkeys(names, entry)).encode()
            return struct.pack("<Q", len(header)) + header + bytes(16)

        self.write("config.json", "{}")
        for content, cause in [
            (LFS_POINTER, "Git LFS pointer"),
            (WEB_PAGE, "HTML page"),
            ("some other bytes", "not a safetensors file"),
            (with_header(shape=[4])[:-1], "truncated"),
            (with_header(shape=[4])[:20], "truncated"),
            (with_header(shape=[5]), "do not match its shape"),
            (with_header(shape=[2**40, 2**40]), "do not match its shape"),
            (with_header(shape=[-4]), "damaged"),
            (with_header(shape=[4], data_offsets=[16, 0]), "damaged"),
            (with_header("ab", shape=[4]), "tensors overlap"),
        ]:
            with self.subTest(content):
                weights = self.write("model.safetensors", content)
                self.assert_refused(self.folder, cause, named=weights)


if __name__ == "__main__":
    main()

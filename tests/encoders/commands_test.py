"""`classify` and `embed`: their inputs and outputs, a model's files, ONNX exports and refusals."""

import json
import math

from any_numpy import np
from encoder_case import REFERENCE, EncoderCase
from harness import built_with, main, missing
from model_files import write_safetensors
from onnx_wire import NUMBERS, model, node, port
from tiny_encoders import WORDS, picture, png, stack_tensors, write_encoder

EXPECTED = REFERENCE["tiny bert"]
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\n"


def modules(*types, path="1_Pooling"):
    prefix = "sentence_transformers.models."
    return json.dumps([{"type": prefix + kind, "path": path} for kind in ("Transformer", *types)])


class Commands(EncoderCase):
    def setUp(self):
        super().setUp()
        self.env["CLINFER_PLATFORM"] = "cpu"
        self.model = write_encoder(self.folder / "model", "bert")

    def embed(self, *flags, **options):
        return self.clinfer_json("embed", "-m", self.model, "--truncate", *flags, **options)[
            "embeddings"
        ]

    def refusal(self, *arguments, command="embed", stdin="cat"):
        result = self.clinfer(command, "-m", self.model, *arguments, status=2, stdin=stdin)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def test_one_vector_for_each_line_however_it_was_saved(self):
        means, text = EXPECTED["embeddings"]["mean"], "\r\n".join(EXPECTED["inputs"]) + "\r\n"
        for encoding in ("utf-8-sig", "utf-16"):
            self.assert_rows_close(self.embed(stdin=text.encode(encoding)), means)
        self.assert_rows_close(self.embed("-p", "\n".join(EXPECTED["inputs"])), means)
        result = self.clinfer("embed", "-m", self.model, "--truncate", stdin=text * 60)
        rows = [list(map(float, line.split())) for line in result.stdout.splitlines()]
        self.assert_rows_close(rows, means * 60)
        self.assertIn("60 of 300 texts had more than the model's 24 tokens", result.stderr)

    def test_a_long_text_is_refused_before_any_result(self):
        fits = self.write("fits", "cat " * 22)
        self.clinfer("embed", "-m", self.model, "-f", fits)
        path = self.write("texts", "cat\n" * 300 + "cat " * 23)
        for command in "embed", "classify":
            message = self.refusal("-f", path, command=command)
            self.assertRegex(message, "texts: line 301: it has 25 tokens.* 24\n.*--truncate")
        self.assertEqual(self.embed("-p", "cat " * 23), self.embed("-f", fits))

    def test_a_pair_is_never_scored_as_one_text(self):
        self.assertIn("--pair", self.refusal("-p", "cat [SEP] dog", command="classify"))
        write_encoder(self.model, "bert", sbert_ce_default_activation_function="Identity")
        self.assertIn("--pair", self.refusal(command="classify"))
        download = self.folder / "ranker/@v2" / ("0f" * 20)
        self.model = write_encoder(download, "bert", sbert_ce_default_activation_function="")
        self.assertIn("ranker: a cross-encoder", self.refusal(command="classify"))
        # It has no token types, so both ways come to the same.
        untyped = ("classify", "-m", write_encoder(self.model, "distilbert"), "-p")
        pair = self.clinfer(*untyped, "cat", "--pair", "dog").stdout
        self.assertEqual(self.clinfer(*untyped, "cat [SEP] dog").stdout, pair)

    def test_pairs_and_their_token_types(self):
        """The export's one score is the sum of the ids of type 1."""
        names = ["input_ids", "attention_mask", "token_type_ids"]
        nodes = [
            node("second = Mul input_ids token_type_ids"),
            node("reals = Cast second", to=NUMBERS["float32"]),
            node("logits = ReduceSum reals one"),
        ]
        inputs, weights = [port(n, "int64", ["batch", "n"]) for n in names], {"one": np.array([1])}
        self.model = self.write("model/model.onnx", model(nodes, inputs, ["logits"], weights))
        config = {"model_type": "bert", "num_labels": 1, "problem_type": "regression"}
        self.write("model/config.json", json.dumps(config))

        def scores(*options, stdin=""):
            reply = self.clinfer_json("classify", "-m", self.model, *options, stdin=stdin)
            return [result["labels"][0]["score"] for result in reply["results"]]

        sep, the, dog, sat = map(WORDS.index, ("[SEP]", "the", "dog", "sat"))
        file, each = self.write("second", "dog\nthe dog sat\n"), [dog + sep, the + dog + sat + sep]
        self.assertEqual(scores("-p", "cat", "--pair-file", file), each)
        self.assertEqual(scores("-p", "cat", "--pair-file", "-", stdin=file.read_text()), each)
        self.assertEqual(scores("--pair-file", file, stdin="a cat\nmat"), each)
        self.assertEqual(scores("--pair", "dog", stdin="a cat\nmat"), [dog + sep] * 2)
        uneven = ("-p", "a", "--pair-file", file)
        result = self.clinfer("classify", "-m", self.model, *uneven, stdin="a\na", status=2)
        self.assertIn("2 lines for 3 texts", result.stderr)
        nodes[0] = node("second = Identity input_ids")
        self.model.write_bytes(model(nodes, inputs[:2], ["logits"], weights))
        self.assertIn("needs token_type_ids", self.refusal("--pair", "dog", command="classify"))

    def test_the_models_files_choose_the_pooling_and_the_length(self):
        text, vectors = EXPECTED["inputs"][0], EXPECTED["embeddings"]
        self.write("model/modules.json", modules("Pooling", "Normalize", path="pool"))
        self.write("model/pool/config.json", '{"pooling_mode_cls_token": true}')
        unit = [value / math.hypot(*vectors["cls"][0]) for value in vectors["cls"][0]]
        self.assert_rows_close(self.embed("-p", text), [unit])
        self.write("model/pool/config.json", '{"pooling_mode": "max"}')
        self.assert_rows_close(self.embed("-p", text, "--no-normalize"), vectors["max"][:1])
        self.write("model/sentence_bert_config.json", '{"max_seq_length": 4}')
        self.assertEqual(self.embed("-p", "the dog sat"), self.embed("-p", "the dog"))

    def test_half_precision_and_the_names_of_early_checkpoints(self):
        tensors = {}
        for name, tensor in stack_tensors("bert").items():
            old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            tensors[old.removeprefix("bert.")] = tensor._replace(type="f16")
        write_safetensors(self.model / "model.safetensors", tensors)
        vectors = self.embed(stdin="\n".join(EXPECTED["inputs"]))
        # A half keeps 11 bits of each weight.
        self.assert_rows_close(vectors, EXPECTED["embeddings"]["mean"], 4 * 2**-11)

    def test_labels(self):
        best = max(EXPECTED["scores"][1])
        lines = self.clinfer("classify", "-m", self.model, "-p", "Dog\n!").stdout.splitlines()
        self.assertEqual((len(lines), lines[0][:8]), (3, f"{best:.5f}\t"))
        many = self.clinfer("classify", "-m", self.model, "-k", 1, stdin="Dog!\nDog!").stdout
        self.assertEqual(many, f"{lines[0]}\n" * 2)

        def scores(**changes):
            write_encoder(self.model, "bert", **changes)
            result = self.clinfer_json("classify", "-m", self.model, "-p", "Dog!")
            return [entry["score"] for entry in result["labels"]]

        logits = scores(problem_type="regression")
        self.assertAlmostEqual(math.exp(logits[0]) / sum(map(math.exp, logits)), best, 5)
        sigmoids = [1 / (1 + math.exp(-logit)) for logit in logits]
        self.assert_rows_close([scores(problem_type="multi_label_classification")], [sigmoids])

    def test_an_export_of_texts(self):
        table = np.array([[number, 1, -number] for number in range(len(WORDS))], "float32")
        weights = {"table": table, "one": np.array([1])}
        inputs = [port(name, "int64", ["batch", "n"]) for name in ("attention_mask", "input_ids")]
        nodes = [node("last_hidden_state = Gather table input_ids")]
        output = port("last_hidden_state", shape=["batch", "n", 3])
        (self.model / "model.safetensors").unlink()
        path = self.write("model/onnx/model.onnx", model(nodes, inputs, [output], weights))
        expected = [[11 / 3, 1, -11 / 3], [25 / 5, 1, -25 / 5]]
        self.assert_rows_close(self.embed(stdin="cat\nthe dog sat"), expected)
        self.assert_rows_close(self.embed("-m", path, stdin="cat\nthe dog sat"), expected)
        self.assertIn("3 float32 scores", self.refusal(command="classify"))

        nodes += [
            node("row = Unsqueeze attention_mask one"),
            node("factors = Cast row", to=NUMBERS["float32"]),
            node("sums = MatMul factors last_hidden_state"),
            node("logits = Squeeze sums one"),
        ]
        path.write_bytes(model(nodes, inputs, ["logits"], weights))
        self.write("model/config.json", '{"num_labels": 3, "problem_type": "regression"}')
        results = self.clinfer_json("classify", "-m", path, stdin="cat\nthe dog sat")["results"]
        scores = [[entry["score"] for entry in result["labels"]] for result in results]
        self.assertEqual(scores, [[11, 3, -11], [25, 5, -25]])
        self.assertIn("logits, not embeddings", self.refusal())
        (self.model / "config.json").unlink()
        self.assertIn("no config.json", self.refusal())

    def test_an_export_of_single_images(self):
        if not built_with("PNG"):
            missing("libpng")
        path = write_encoder(self.folder / "vit", "vit") / "export.onnx"
        mean = node("logits = ReduceMean pixel_values", axes=[2, 3], keepdims=0)
        path.write_bytes(model([mean], [port("pixel_values", shape=[1, 3, 24, 24])], ["logits"]))
        blue = self.write("blue.png", png(1, 1, b"\0\0\0\xff"))
        red = png(1, 1, b"\0\xff\0\0")
        result = self.clinfer("classify", "-m", path, "-k", 1, "--image", blue, "-", stdin=red)
        score = math.e / (math.e + 2 / math.e)
        self.assertEqual(result.stdout, f"{blue}\t{score:.5f}\tblue\n-\t{score:.5f}\tred\n")

    def test_a_drawing_on_nothing_is_one_on_white(self):
        if not built_with("PNG"):
            missing("libpng")
        self.model = write_encoder(self.folder / "vit", "vit")
        clear = self.write("clear.png", png(2, 1, b"\0" + b"\0\0\0\xff" + bytes(4), colour=6))
        white = self.write("white.png", png(2, 1, b"\0" + bytes(3) + b"\xff" * 3))
        first, second = self.clinfer(
            "embed", "-m", self.model, "-b", 1, "--image", clear, white
        ).stdout.splitlines()
        self.assertEqual(first, second)

    def test_bad_models(self):
        for says, changes in {
            "'llama' is not supported as an encoder": {"model_type": "llama"},
            "2.attention.output.LayerNorm.weight is missing": {"num_hidden_layers": 2**31 - 1},
            "but the configuration calls for": {"hidden_size": 2**30},
            "not a multiple of": {"num_attention_heads": 5},
            "absolute positions": {"position_embedding_type": "relative_key"},
            "activation mish": {"hidden_act": "mish"},
        }.items():
            write_encoder(self.model, "bert", **changes)
            self.assertIn(says, self.refusal())
        write_encoder(self.model, "bert", architectures=["BertForMaskedLM"])
        self.assertIn("clinfer embed", self.refusal(command="classify"))
        for says, name, content in (
            ("models.Dense' is not supported", "modules.json", modules("Dense")),
            ("not a folder of the model", "modules.json", modules("Pooling", path="../x")),
            ("supported: BPE, Unigram", "tokenizer.json", '{"model": {"type": "WordLevel"}}'),
            ("one token before", "tokenizer.json", '{"model": {"vocab": [["a", 0]]}}'),
            ("Git LFS pointer", "vocab.txt", LFS_POINTER),
            ("Git LFS pointer", "model.safetensors", LFS_POINTER),
            ("no token [CLS]", "vocab.txt", "a\nb\n"),
            ("calls for [19, 32]", "vocab.txt", "\n".join([*WORDS, "more"])),
        ):
            write_encoder(self.model, "bert")
            path = self.write(f"model/{name}", content)
            self.assertIn(says, self.refusal())
            path.unlink()
        self.assertIn("neither tokenizer.json nor vocab.txt", self.refusal())

    def test_bad_inputs(self):
        if not built_with("PNG"):
            missing("libpng")
        good = self.write("good.png", picture(9, 9))
        self.assertIn("takes texts", self.refusal("--image", good))
        self.assertIn("expected mean", self.refusal("--pooling", "sum"))
        self.assertIn("put -p before", self.refusal("cat"))
        self.assertIn("input is empty", self.refusal("-f", self.write("empty", ""), stdin=""))
        self.model = write_encoder(self.folder / "resnet", "resnet")
        self.assertIn("takes images", self.refusal())
        for says, content in {
            "truncated": good.read_bytes()[:-30],
            "over the limit": png(60000, 60000, b""),
            "HTML page": "<!DOCTYPE html>",
            "truncated WebP": "RIFF....WEBP",
            "HEIF is not supported": "....ftypheic",
            "not a PNG or JPEG": "words",
            "is empty": "",
        }.items():
            self.assertIn(says, self.refusal("--image", good, self.write("bad.png", content)))
        for says, content in {
            "over the limit": '{"size": 100000}',
            "image_std is zero": '{"image_std": [1, 0, 1]}',
            "DonutImageProcessor is not": '{"image_processor_type": "DonutImageProcessor"}',
        }.items():
            self.write("resnet/preprocessor_config.json", content)
            self.assertIn(says, self.refusal("--image", good))


if __name__ == "__main__":
    main()

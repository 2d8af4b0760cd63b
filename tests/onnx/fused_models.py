"""One operator each, most of them onnxruntime's own: a name, a file's bytes, and its inputs."""

from collections.abc import Iterator
from typing import Any

from any_numpy import np
from onnx_wire import model, node, port
from small_models import RANDOM, reals

Case = tuple[str, bytes, list[Any]]


class Weight:
    """Marks an input as a constant of the model."""

    def __init__(self, array: Any) -> None:
        self.array = np.asarray(array)


def single(
    name: str, inputs: list[Any], outputs: str = "y", opset: int = 21, **attributes: Any
) -> Case:
    """An output is float32 unless it is written as name:type."""
    named = {f"x{index}": x for index, x in enumerate(inputs) if x is not None}
    weights = {key: x.array for key, x in named.items() if isinstance(x, Weight)}
    given = {key: np.asarray(x) for key, x in named.items() if key not in weights}
    words = " ".join("_" if x is None else f"x{index}" for index, x in enumerate(inputs))
    results = [word.split(":") for word in outputs.split()]
    call = node(f"{' '.join(r[0] for r in results)} = {name} {words}", **attributes)
    ports = [port(key, str(x.dtype)) for key, x in given.items()]
    data = model([call], ports, [port(*r) for r in results if r != ["_"]], weights, opset)
    return f"{name} {attributes}", data, list(given.values())


def fused(name: str, inputs: list[Any], outputs: str = "y", **attributes: Any) -> Case:
    return single(f"com.microsoft.{name}", inputs, outputs, **attributes)


def ints(*values: Any) -> Any:
    return np.array(values, np.int32)


def weight(*shape: int) -> Weight:
    return Weight(reals(*shape) / np.float32(np.sqrt(shape[0])))


def small_layers() -> Iterator[Case]:
    x, row = reals(2, 5, 16), weight(16)
    yield fused("Gelu", [x])
    yield fused("QuickGelu", [x])
    yield fused("BiasGelu", [x, row])
    yield fused("FastGelu", [x, row])
    yield fused("FastGelu", [x])
    yield single("SimplifiedLayerNormalization", [x, row], epsilon=0.1)
    yield fused(
        "SkipLayerNormalization", [x, reals(2, 5, 16), row, weight(16), weight(16)], "y _ _ sum"
    )
    yield fused("SkipLayerNormalization", [x, reals(5, 16), row], epsilon=0.1)
    yield fused(
        "SkipSimplifiedLayerNormalization", [x, reals(2, 5, 16), row, weight(16)], "y _ _ sum"
    )
    ids, mask = RANDOM.integers(0, 2, (2, 5), np.int32), ints([1, 1, 1, 0, 0], [1] * 5)
    tables = [weight(9, 16), weight(7, 16), weight(2, 16), row, weight(16)]
    yield fused("EmbedLayerNormalization", [ids * 8, 1 - ids, *tables, mask], "y n:int32 sum")
    yield fused(
        "EmbedLayerNormalization",
        [ids, None, *tables[:2], None, *tables[3:], None, ids * 6],
        "y n:int32",
    )
    yield fused("FusedMatMul", [x, reals(2, 5, 3)], transA=1, alpha=0.5)
    yield fused("FusedMatMul", [x, weight(4, 16)], transB=1, alpha=2.0)
    yield fused(
        "FusedGemm", [x[0], weight(16, 16), row], activation="LeakyRelu", activation_alpha=0.3
    )
    image, filters = reals(1, 3, 6, 6), weight(4, 3, 3, 3)
    yield fused("FusedConv", [image, filters, weight(4), reals(1, 4, 4, 4)], activation="Relu")
    yield fused("FusedConv", [image, filters], activation="Clip", activation_params=[-0.5, 0.5])


def attentions() -> Iterator[Case]:
    x, projection = reals(2, 5, 16), [weight(16, 48), weight(48)]
    masks = [
        None,
        ints(3, 5),
        ints(4, 5, 1, 0),
        ints([1, 0, 1, 1, 0], [1] * 5),
        ints(*[np.tri(5)] * 2),
    ]
    for mask in masks:
        yield fused("Attention", [x, *projection, mask], num_heads=2)
    past = reals(2, 2, 2, 3, 8)
    yield fused(
        "Attention", [x, *projection, None, past], "y present", num_heads=2, unidirectional=1
    )
    uneven = [x, weight(16, 40), weight(40), None, None, reals(1, 2, 5, 5)]
    yield fused("Attention", uneven, num_heads=2, qkv_hidden_sizes=[16, 16, 8], scale=0.1)
    own, other = [x, reals(2, 5, 16), reals(2, 5, 16)], [reals(2, 2, 7, 8), reals(2, 2, 7, 8)]
    for mask in (None, masks[1], masks[3]):
        yield fused("MultiHeadAttention", [*own, weight(48), mask], num_heads=2)
    yield fused("MultiHeadAttention", [x, *other, weight(48)], num_heads=2)
    with_past = [*own, None, None, reals(2, 1, 5, 12), *other]
    yield fused("MultiHeadAttention", with_past, "y keys values", num_heads=2, unidirectional=1)


def rotations() -> Iterator[Case]:
    x, tables = reals(2, 5, 32), [weight(12, 8), weight(12, 8)]
    positions = RANDOM.integers(0, 12, (2, 5))
    yield fused("RotaryEmbedding", [x, positions, *tables])
    yield fused("RotaryEmbedding", [x, np.array([4]), *tables], interleaved=1)
    yield fused(
        "RotaryEmbedding",
        [reals(2, 3, 5, 32), positions, *tables],
        rotary_embedding_dim=16,
        num_heads=3,
    )

    def group_query(
        tokens: int,
        held: int,
        lengths: list[int],
        more: Any = (),
        packed: bool = False,
        **options: Any,
    ) -> Case:
        batch = len(lengths)
        own = [reals(batch, tokens, 64), reals(batch, tokens, 32), reals(batch, tokens, 32)]
        own = [np.concatenate(own, 2), None, None] if packed else own
        past = [reals(batch, 2, held, 16), reals(batch, 2, held, 16)]
        inputs = [*own, *past, ints(*lengths) - 1, np.int32(max(lengths)), *more]
        return fused(
            "GroupQueryAttention", inputs, "y keys values", num_heads=4, kv_num_heads=2, **options
        )

    yield group_query(5, 0, [5, 5])
    yield group_query(5, 0, [5], tables, packed=True, do_rotary=1)
    yield group_query(1, 6, [7, 4], tables, do_rotary=1, rotary_interleaved=1)
    yield group_query(3, 6, [9], local_window_size=4, softcap=2.0, scale=0.5)
    yield group_query(1, 10, [4, 6])
    yield group_query(2, 3, [5], [None, None, None, reals(1, 1, 2, 5), weight(4)])


def others() -> Iterator[Case]:
    """What the onnx package's cases leave out."""
    equations: dict[str, Any] = {
        "bhid,bhjd->bhij": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "...ij,jk,...k": [(2, 3, 4), (4, 5), (1, 5)],
        "iji,ja": [(3, 4, 3), (4, 2)],
        "ab,cd->da": [(2, 3), (4, 5)],
    }
    for equation, shapes in equations.items():
        yield single("Einsum", [reals(*shape) for shape in shapes], equation=equation)
    yield single("STFT", [reals(2, 200, 1), np.array(7), reals(32)])
    yield single("STFT", [reals(1, 60, 2), np.array(5), None, np.array(16)], onesided=0)
    yield single("DFT", [reals(2, 16, 2), np.array(8)], inverse=1)
    for mode in ("nearest", "linear", "cubic"):
        for padding in ("zeros", "border", "reflection"):
            grid = RANDOM.uniform(-1.05, 1.05, (2, 3, 4, 2)).astype(np.float32)
            yield single("GridSample", [reals(2, 3, 5, 6), grid], mode=mode, padding_mode=padding)


def cases() -> list[Case]:
    return [*small_layers(), *attentions(), *rotations(), *others()]

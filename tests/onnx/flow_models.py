"""Small models with loops, sequences and functions, in the form of small_models.py."""

from typing import Any

from any_numpy import np
from onnx_wire import Reference, function, graph, model, node, port
from small_models import Series, reals, wholes

TURN, GOES_ON = port("turn", "int64", []), port("goes_on", "bool", [])
STILL = node("still = Identity goes_on")


def loop_until_small() -> Series:
    """The device decides when it ends, and the states swap places."""
    steps = [
        node("half = Mul a factor"),
        node("largest = ReduceMax half", keepdims=0),
        node("again = Greater largest limit"),
        node("seen = Add half x"),
        node("same = Identity b"),
    ]
    body = graph(steps, [TURN, GOES_ON, "a", "b"], [port("again", "bool"), "same", "half", "seen"])
    nodes = [
        node("size = Abs x"),
        node("twice = Add size size"),
        node("y z all = Loop most yes size twice", body=body),
    ]
    weights = {"factor": np.float32(0.5), "limit": np.float32(0.01), "yes": np.array(True)}
    data = model(nodes, ["x", port("most", "int64")], ["y", "z", "all"], weights)
    return data, [
        [reals(3, 100) * scale, np.array(most)] for scale, most in ((1, 99), (50, 99), (1, 3))
    ]


def long_loop() -> Series:
    """It takes several graphs, and more copies than are kept."""
    steps = [
        STILL,
        node("row = Gather rows turn"),
        node("sum = Add state row"),
        node("next = Tanh sum"),
        node("peak = ReduceMax sum", keepdims=0),
        node("again = Less peak limit"),
    ]
    counted = graph(steps, [TURN, GOES_ON, "state"], [port("still", "bool"), "next", "peak"])
    tested = graph(steps, [TURN, GOES_ON, "state"], [port("again", "bool"), "next", "peak"])
    nodes = [
        node("y peaks = Loop many yes x", body=counted),
        node("z others = Loop few yes wide", body=tested),
    ]
    weights = {
        "many": np.array(700),
        "few": np.array(70),
        "yes": np.array(True),
        "limit": np.float32(99),
    }
    data = model(nodes, ["x", "wide", "rows"], ["y", "peaks", "z", "others"], weights)
    return data, [[reals(8), reals(16000, 8), reals(700, 8)]]


def nested_loops_and_branches() -> Series:
    grow = graph([node("more = Concat inner x", axis=0)], [], ["more"])
    keep = graph([node("less = Neg inner")], [], ["less"])
    steps = [
        node("go = Identity goes"),
        node("early = Less step two"),
        node("changed = If early", then_branch=grow, else_branch=keep),
    ]
    ports = [port("step", "int64", []), port("goes", "bool", []), "inner"]
    inner = graph(steps, ports, [port("go", "bool"), "changed"])
    steps = [STILL, node("next = Loop turn yes state", body=inner)]
    outer = graph(steps, [TURN, GOES_ON, "state"], [port("still", "bool"), "next"])
    weights = {"two": np.array(2), "yes": np.array(True)}
    data = model(
        [node("y = Loop count yes x", body=outer)], ["x", port("count", "int64")], ["y"], weights
    )
    return data, [[reals(2, 3), np.array(count)] for count in (5, 0, 1, 5)]


def loop_that_finishes_outer_pairs() -> Series:
    """Outside a loop, the logarithm and the norm would merge with what feeds them."""
    steps = [
        node("early = Less turn two"),
        node("log = Log sum"),
        node("normal = BatchNormalization filtered s s s s"),
        node("next = Sum state log normal"),
    ]
    body = graph(steps, [TURN, GOES_ON, "state"], [port("early", "bool"), "next"])
    nodes = [
        node("powers = Exp x"),
        node("sum = ReduceSum powers"),
        node("filtered = Conv x w"),
        node("y = Loop most _ x", body=body),  # the body ends it, without a first condition
    ]
    weights = {"two": np.array(2), "w": reals(2, 2, 1), "s": np.float32([1, 2])}
    data = model(nodes, ["x", port("most", "int64")], ["y"], weights)
    return data, [[reals(1, 2, 300), np.array(most)] for most in (2, 9)]


def scan_both_ways() -> Series:
    steps = [
        node("mixed = MatMul state w"),
        node("sum = Sum mixed forward backward"),
        node("next = Tanh sum"),
        node("out = Neg next"),
        node("copy = Identity next"),
    ]
    body = graph(
        steps,
        ["state", "forward", "backward"],
        [port(name, shape=[3, 8]) for name in ("next", "out", "copy")],
    )
    options: Any = {"scan_input_axes": [0, 1], "scan_input_directions": [0, 1]}
    options |= {"scan_output_axes": [1, 0], "scan_output_directions": [0, 1]}
    nodes = [node("last y z = Scan first a b", body=body, num_scan_inputs=2, **options)]
    data = model(nodes, ["first", "a", "b"], ["last", "y", "z"], {"w": reals(8, 8) / 4})
    return data, [[reals(3, 8), reals(n, 3, 8), reals(3, n, 8)] for n in (5, 1, 5, 9)]


def lists_of_tensors() -> Series:
    nodes = [
        node("parts = SplitToSequence x sizes", axis=1),
        node("chosen = SequenceAt parts place"),
        node("negated = Neg chosen"),
        node("front = SequenceInsert parts negated zero"),
        node("back = SequenceInsert parts negated"),
        node("fork = SequenceInsert back x"),
        node("other = SequenceInsert back chosen"),
        node("fewer = SequenceErase front place"),
        node("y = ConcatFromSequence fewer", axis=1),
        node("z = ConcatFromSequence fork", axis=-1),
        node("v = ConcatFromSequence other", axis=1),
        node("rows = SplitToSequence x", keepdims=0),
        node("turned = ConcatFromSequence rows", axis=1, new_axis=1),
        node("pair = SequenceConstruct x x"),
        node("count = SequenceLength pair"),
    ]
    outputs = ["y", "z", "v", "turned", port("count", "int64")]
    data = model(
        nodes,
        ["x", port("place", "int64")],
        outputs,
        {"sizes": wholes(2, 2, 3), "zero": np.array(0)},
    )
    return data, [[reals(4, 7), np.array(place)] for place in (0, 1, -1, 0)]


def functions_within_functions() -> Series:
    slope = Reference("slope", 1)
    bend = [node("t = LeakyRelu x", alpha=slope), node("y = Clip t _ high")]
    both = [
        node("t = local.Bend x high", slope=Reference("first", 1)),
        node("u = local.Bend x"),
        node("y = Add t u"),
        node("z = Neg u"),
    ]
    functions = [
        function("y = Bend x high", bend, slope=0.5),
        function("y z = Both x high", both, first=3.0),
    ]
    nodes = [
        node("t u = local.Both x one", first=0.25),
        node("y v = local.Both u one"),
        node("z = Add t v"),
    ]
    return model(nodes, ["x"], ["y", "z"], {"one": np.float32(1)}, functions=functions), [
        [reals(5, 70)]
    ]


MODELS = [
    loop_until_small,
    long_loop,
    nested_loops_and_branches,
    loop_that_finishes_outer_pairs,
    scan_both_ways,
    lists_of_tensors,
    functions_within_functions,
]

"""Prints array_expected.inc: what PyTorch and NumPy compute for arrays-test.c. Needs torch."""

import math

import numpy
import torch
from make_expected import print_cases, values
from torch import Tensor
from torch.nn import functional

SPECIAL = torch.tensor([-1.5, -0.5, 0, 0.75, 2.5, math.inf, -math.inf, math.nan]).double()
OTHER = torch.tensor([2, -0.5, 0, math.nan, -1.25, 3, 0.5, 1]).double()
X = values(1, 2, 3, 4)


def unary() -> Tensor:
    """In the order of enum function."""
    x = SPECIAL
    results = [x, x.half()]
    results += [-x, x.abs(), torch.from_numpy(numpy.sign(x.numpy())), x.floor(), x.ceil()]
    results += [x.round(), x.trunc(), 1 / x, x.sqrt(), x.exp(), x.log(), x.erf(), x.tanh()]
    results += [x.sigmoid(), x.relu(), functional.softplus(x), x * x.sigmoid()]
    results += [x * (1 + (x / math.sqrt(2)).erf()) / 2, functional.gelu(x, approximate="tanh")]
    results += [x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.sinh(), x.cosh()]
    results += [x.asinh(), x.acosh(), x.atanh(), x.isnan(), x.isinf(), x.logical_not()]
    return torch.cat([result.double() for result in results])


def binary() -> Tensor:
    x, y = SPECIAL, OTHER
    results = [x + y, x - y, x * y, x / y, x**y, x.fmod(y), x.minimum(y), x.maximum(y)]
    results += [torch.where(x < 0, x * y, x), torch.where(x < 0, y * x.expm1(), x)]
    results += [x == y, x != y, x < y, x <= y, x > y, x >= y]
    results += [x.logical_and(y), x.logical_or(y), x.logical_xor(y)]
    return torch.cat([result.double() for result in results])


def padded(mode: str) -> Tensor:
    cropped = values(1, 2, 4).numpy()[:, 1:]
    extra = {"constant_values": 9} if mode == "constant" else {}
    return torch.from_numpy(numpy.pad(cropped, ((1, 0), (0, 5)), mode, **extra))


def scattered_rows() -> Tensor:
    result = X.clone()
    result[[1, 0], [-1, 1]] = values(2, 2, 4)
    return result


def cases() -> dict[str, Tensor]:
    ties = torch.tensor([[1, 3, 3, 1], [2, math.nan, 0, math.nan]]).numpy()
    picks = torch.tensor([[[2, 0, 1]], [[1, 1, 2]]])
    places = [ties.argmax(1), ties.argmin(1), 3 - ties[:, ::-1].argmax(1)]
    places += [3 - ties[:, ::-1].argmin(1)]
    return {
        "unary": unary(),
        "binary": binary(),
        "where": torch.where(values(2, 3, 1) > 0, X, values(3, 4)).clip(-0.5, 0.25),
        "transposed": X.permute(2, 0, 1),
        "sliced": X.flip(2)[1:, ::2, ::2],
        "expanded": values(1, 3, 1).expand(2, 3, 2),
        "tiled": values(1, 2, 2).tile(2, 3),
        "joined": torch.cat([values(seed, 2, seed % 3) for seed in range(1, 9)], 1),
        "padded": torch.cat([padded(mode) for mode in ("constant", "reflect", "edge", "wrap")]),
        "taken": X[:, torch.tensor([[2, -3], [1, 1]])],
        "taken_once": X[:, -1],
        "taken_elements": X.gather(1, picks),
        "taken_rows": X[[1, 0], [-1, 1]],
        "taken_in_batches": X[[0, 1], [1, -1]],
        "scattered_elements": X.scatter(1, picks, values(2, 2, 1, 3)),
        "scattered_rows": scattered_rows(),
        "reduced": torch.cat(
            [f(X, (0, 2)) for f in (torch.sum, torch.mean)]
            + [X.prod(2).prod(0), X.amax((0, 2)), X.amin((0, 2))]
        ),
        "places": torch.from_numpy(numpy.concatenate(places)).double(),
        "softmax": (30 * X).softmax(1),
        "log_softmax": X.log_softmax(2),
        "sums": X.cumsum(1),
        "sums_after": X.flip(2).cumsum(2).flip(2) - X,
    }


if __name__ == "__main__":
    print_cases("make_array_expected.py", cases())

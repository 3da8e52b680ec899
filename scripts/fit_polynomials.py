"""Print `ops_core/kernels/lanes/coefficients.py`; pass the output through `ruff format`."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

Function = Callable[[Any], Any]
POINTS = 400
REWEIGHTINGS = 60
mp.mp.dps = 60


class Fit(NamedTuple):
    """`weight` turns an error of the polynomial into the relative error of its user's result."""

    comment: str
    target: Function
    weight: Function
    interval: tuple[float, float]
    degrees: tuple[int, int]  # for float32 and float64
    float64_interval: tuple[float, float] | None = None


def odd(
    name: str, function: Function, reach: float, degrees: tuple[int, int], variable: str = "x"
) -> Fit:
    def target(z: Any) -> Any:
        return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    comment = f"{name}({variable}) = {variable} + {variable}^3 P({variable}^2)"
    return Fit(comment, target, lambda z: z / (1 + z * target(z)), (0, reach**2), degrees)


def exp_tail(r: Any) -> Any:
    return (mp.expm1(r) - r) / r**2


def scaled_erfc(t: Any) -> Any:
    x = 2 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


HALF_LN2 = (-0.3467, 0.3467)
EXP_FORM = "exp(r) = 1 + r + r^2 P(r)"
FITS = {
    "EXP": Fit(EXP_FORM, exp_tail, lambda r: r * r / mp.exp(r), HALF_LN2, (4, 9)),
    "EXPM1": Fit(EXP_FORM, exp_tail, lambda r: r * r / abs(mp.expm1(r)), HALF_LN2, (5, 10)),
    "ATANH": odd("atanh", mp.atanh, 0.1716, (2, 6), "s"),
    "ATANH_TO_A_THIRD": odd("atanh", mp.atanh, 0.3334, (3, 9), "s"),
    "ATANH_TAIL": Fit(
        "atanh(s) = s + s^3 / 3 + s^5 P(s^2)",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z * z,
        (0, 0.1716**2),
        (2, 7),
    ),
    "SIN": odd("sin", mp.sin, 1.58, (3, 7)),
    "TAN": odd("tan", mp.tan, 0.795, (5, 13)),
    "ASIN": odd("asin", mp.asin, 0.5, (4, 11)),
    "ATAN": odd("atan", mp.atan, 1, (7, 18)),
    "ERF": Fit(
        "erfc(x) = exp(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        (0, 4),
        (8, 22),
        (0, 6),
    ),
    "ERFC": Fit(
        "erfc(x) = exp(-x^2) (1 + P(t)) / (1 + 2 x), where t = (x - 2) / (x + 2)",
        lambda t: scaled_erfc(t) - 1,
        lambda t: 1 / scaled_erfc(t),
        (-1, 0.7),
        (9, 25),
        (-1, 0.87),
    ),
}


# For `floats.piecewise`: the function's name, the function and the degree.
PIECES = {
    "TANH_PIECES": ("tanh(x)", mp.tanh, 5),
    "ERF_PIECES": ("erf(x)", mp.erf, 5),
    "ERFC_PIECES": ("erfc(x) exp(x^2)", lambda x: mp.erfc(x) * mp.exp(x * x), 4),
}


def piece(function: Function, degree: int, place: int) -> list[Any]:
    """A polynomial in the distance from the start of the piece, which it meets exactly."""
    octave = 2 ** (place // 8)
    start = octave * (1 + place % 8 / 8) - 1
    first = np.float32(float(function(start)))
    fit = Fit(
        "",
        lambda t: (function(start + t) - function(start)) / t,
        lambda t: t / function(start + t),
        (0, octave / 8),
        (degree - 1, degree - 1),
    )
    return [first, *fitted(fit, degree - 1, np.float32)[0]]


def minimax(basis: Any, residual: Any) -> Any:
    """Lawson's method: least squares, with more and more weight on the worst points."""
    orthogonal, triangle = np.linalg.qr(basis)
    emphasis = np.ones(len(residual))
    for _ in range(REWEIGHTINGS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(orthogonal * root[:, None], residual * root)[0]
        emphasis *= np.abs(orthogonal @ solution - residual)
        emphasis = emphasis / (emphasis.max() or 1) + 1e-12
    return np.linalg.solve(triangle, solution)


def fitted(fit: Fit, degree: int, dtype: Any) -> tuple[list[Any], float]:
    """The coefficients, and their error in units of the dtype's epsilon.

    They are rounded one at a time, lowest first, so that the rest make up for each rounding.
    """
    low, high = (dtype is np.float64 and fit.float64_interval) or fit.interval
    nodes = (low + high + (high - low) * np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)) / 2
    points = [mp.mpf(node) for node in nodes]
    targets = [fit.target(point) for point in points]
    weights = np.array([float(fit.weight(point)) for point in points])
    basis = np.vander(nodes, degree + 1, increasing=True) * weights[:, None]
    terms = [mp.mpf(0)] * (degree + 1)

    def residual() -> Any:
        errors = [y - mp.polyval(terms[::-1], x) for x, y in zip(points, targets, strict=True)]
        return weights * np.array(errors, float)

    for first in (0, 0, *range(degree + 1)):
        for power, correction in enumerate(minimax(basis[:, first:], residual()), first):
            terms[power] += correction
        terms[first] = mp.mpf(float(dtype(float(terms[first]))))
    return [dtype(float(term)) for term in terms], np.abs(residual()).max() / np.finfo(dtype).eps


def main() -> None:
    print('"""Minimax polynomials, lowest power first, written by `scripts/fit_polynomials.py`."""')
    print("\nfrom ops_core.dtypes import FLOAT32, FLOAT64")
    for name, fit in FITS.items():
        print(f"\n# {fit.comment}\n{name} = {{")
        for degree, dtype in zip(fit.degrees, (np.float32, np.float64), strict=True):
            terms, error = fitted(fit, degree, dtype)
            print(f"    {dtype.__name__.upper()}: ({', '.join(map(str, terms))}),")
            print(f"{name} in {dtype.__name__}: {error:.3f} epsilon", file=sys.stderr)
        print("}")
    for name, (formula, function, degree) in PIECES.items():
        print(f"\n# {formula}\n{name} = (")
        for place in range(32):
            print(f"    ({', '.join(map(str, piece(function, degree, place)))}),")
        print(")")


if __name__ == "__main__":
    main()

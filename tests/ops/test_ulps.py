"""Each approximation, over the whole range of floats, against the error that its op states.

float32 is compared with float64. float64 is compared with mpmath, on fewer points.
"""

import re
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from scipy import special

from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32, FLOAT64, bits_of
from tests.checks import run

POINTS = {FLOAT32: 100_000, FLOAT64: 150}
SAME_NAME = "exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
WIDE = SimpleNamespace(
    **{name: getattr(np, name) for name in [*SAME_NAME.split(), "sqrt", "atan2", "power"]},
    erf=special.erf,
    erfc=special.erfc,
    where=np.where,
    softplus=lambda x: np.logaddexp(0, x),
)
EXACT = SimpleNamespace(
    **{name: getattr(mpmath, name) for name in vars(WIDE) if hasattr(mpmath, name)},
    where=lambda condition, a, b: a if condition else b,
    softplus=lambda x: mpmath.log1p(mpmath.exp(x)),
)
# mpmath is slow or fails far out, where these have long reached their limits.
EXACT.erfc = lambda x: mpmath.erfc(max(-40, min(x, 40)))
EXACT.erf = lambda x: mpmath.erf(max(-40, min(x, 40)))


def sigmoid(m, x):
    return 1 / (1 + m.exp(-x))


def finite(m, x):
    """Keeps x times a step of 0 from being NaN at minus infinity."""
    return m.where(x < -1e4, -1e4, x)


FORMULAS = {
    **{name: lambda m, x, name=name: getattr(m, name)(x) for name in SAME_NAME.split()},
    "erf": lambda m, x: m.erf(x),
    "erfc": lambda m, x: m.erfc(x),
    "rsqrt": lambda m, x: 1 / m.sqrt(x),
    "sigmoid": sigmoid,
    "softplus": lambda m, x: m.softplus(x),
    "logsigmoid": lambda m, x: -m.softplus(-x),
    "rectifiedtanh": lambda m, x: m.where(x <= 0, 0, m.tanh(x)),
    "elu": lambda m, x: m.where(x >= 0, x, m.expm1(x)),
    "selu": lambda m, x: 1.0507009873554805 * m.where(x > 0, x, 1.6732632423543772 * m.expm1(x)),
    "swish": lambda m, x: finite(m, x) * sigmoid(m, x),
    "mish": lambda m, x: finite(m, x) * m.tanh(m.softplus(x)),
}
SLOPES = {
    "sigmoid_bp": lambda m, x: sigmoid(m, x) * sigmoid(m, -x),
    "tanh_bp": lambda m, x: 1 / m.cosh(x) ** 2,
}
both_widths = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)


def stated_ulps(name, pattern=r"Within (\d+) ulps"):
    return int(re.search(pattern, find(name).doc)[1])


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 3, info.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def whole_range(dtype, seed=0):
    random, count, info = np.random.default_rng(seed), POINTS[dtype], np.finfo(dtype)
    patterns = random.integers(0, 2**info.bits, count, bits_of(dtype)).view(dtype)
    overflow, underflow = np.log(info.max), np.log(info.smallest_subnormal)
    signs = random.choice([-1, 1], count)
    stretches = [
        random.uniform(-1.1, 1.1, count),
        random.uniform(-7, 7, count),
        random.uniform(-40, 40, count),
        signs * np.exp(random.uniform(-20, 30, count)),
        signs * (1 + np.exp(random.uniform(-16, 0, count)) * random.choice([-1, 1], count)),
        random.uniform(overflow - 1, overflow + 1, count // 4) * signs[: count // 4],
        random.uniform(underflow - 8, underflow + 40, count // 2),
        np.pi / 2 * random.integers(1, 70_000, count // 2),
    ]
    drawn = [
        np.where(np.isnan(patterns), 1, patterns),
        *(stretch.astype(dtype) for stretch in stretches),
    ]
    return np.concatenate([special_values(dtype), *drawn])


def errors_in_ulps(actual, formula, *inputs):
    """Infinite where a NaN or an infinity is missing or out of place."""
    with np.errstate(all="ignore"):
        wanted = np.array(formula(WIDE, *(x.astype(FLOAT64) for x in inputs)))
        remainders = np.zeros_like(wanted)
        if actual.dtype == FLOAT64:
            ordinary = np.isfinite([wanted, *inputs]).all(0) & np.all(inputs, 0)
            with mpmath.workprec(90):
                for k in np.flatnonzero(ordinary):
                    exact = mpmath.mpf(formula(EXACT, *(mpmath.mpf(x[k]) for x in inputs)))
                    wanted[k] = exact
                    remainders[k] = exact - wanted[k]
        rounded = wanted.astype(actual.dtype)
        ulp = np.spacing(np.minimum(abs(rounded), np.finfo(actual.dtype).max * 0.75))
        errors = abs(actual - wanted - remainders) / ulp
    agree = ((actual == rounded) & np.isinf(actual)) | (np.isnan(actual) & np.isnan(wanted))
    return np.where(agree, 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def assert_within(ulps, actual, formula, *inputs):
    excess = errors_in_ulps(actual, formula, *inputs) - ulps
    worst = excess.argmax()
    assert excess[worst] <= 0, f"{[x[worst] for x in inputs]} gave {actual[worst]}"


@both_widths
@pytest.mark.parametrize("name", FORMULAS)
def test_functions_keep_their_stated_error(name, dtype):
    x = whole_range(dtype)
    assert_within(stated_ulps(name), run(name, x), FORMULAS[name], x)


@both_widths
@pytest.mark.parametrize("name", SLOPES)
def test_slopes_keep_their_digits_in_the_tails(name, dtype):
    x = whole_range(dtype)
    assert_within(stated_ulps(name), run(name, x, np.ones_like(x)), SLOPES[name], x)


@both_widths
def test_exact_gelu(dtype):
    def formula(m, x):
        return finite(m, x) / 2 * m.erfc(-x / m.sqrt(2))

    x = whole_range(dtype)
    assert_within(stated_ulps("gelu", r"to within (\d+)"), run("gelu", x, form="erf"), formula, x)


@both_widths
@pytest.mark.parametrize(
    ("name", "inner", "ulps_of_x"),
    [
        ("gelu", lambda x: 1702 * x / 1000, 1),
        ("precise_gelu", lambda x: 1.5957691216057308 * (x + 0.044715 * x**3), 3),
    ],
)
def test_approximate_gelus(name, inner, ulps_of_x, dtype):
    def formula(m, x):
        return finite(m, x) * sigmoid(m, inner(x))

    x = whole_range(dtype)
    # In the lower tail, an error in the exponent is multiplied by the exponent's size.
    exponent = -inner(np.clip(np.nan_to_num(x), -500, 0))
    assert_within(stated_ulps(name) + 2 * ulps_of_x * exponent, run(name, x), formula, x)


def with_special_pairs(dtype, first, second):
    grid = np.meshgrid(special_values(dtype), special_values(dtype))
    return [np.concatenate([a.ravel(), b]) for a, b in zip(grid, (first, second), strict=True)]


@both_widths
def test_atan2(dtype):
    y, x = with_special_pairs(dtype, whole_range(dtype), whole_range(dtype, seed=1))
    assert_within(stated_ulps("tf_atan2"), run("tf_atan2", y, x), lambda m, *p: m.atan2(*p), y, x)


@both_widths
def test_pow(dtype):
    base, random = whole_range(dtype), np.random.default_rng(1)
    reach = -np.log(np.finfo(dtype).smallest_subnormal)
    with np.errstate(all="ignore"):
        exponent = (random.uniform(-reach, reach, base.size) / np.log(abs(base))).astype(dtype)
    x, y = with_special_pairs(dtype, base, np.where(base < 0, np.rint(exponent), exponent))
    assert_within(stated_ulps("Pow"), run("Pow", x, y), lambda m, *p: m.power(*p), x, y)


@both_widths
def test_whole_powers_are_exact(dtype):
    base, exponent = np.meshgrid(np.arange(-200, 201), np.arange(8))
    fits = abs(base**exponent) < 2 ** np.finfo(dtype).nmant
    result = run("Pow", base.astype(dtype), exponent.astype(dtype))
    np.testing.assert_array_equal(result[fits], (base**exponent)[fits])


@both_widths
@pytest.mark.parametrize(
    "name",
    ["expm1", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf"],
)
def test_zero_keeps_its_sign(name, dtype):
    zeros = np.array([0.0, -0.0], dtype)
    assert run(name, zeros).tobytes() == zeros.tobytes()

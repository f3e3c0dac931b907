"""The exponential, the logarithm, and the functions made of them, for f32 and f64."""

from __future__ import annotations

import math
from decimal import Context, Decimal

from irkit.hlo import Array, where
from irkit.numerics.floats import decompose, format_of, leading, leading_constant, power_of_two, scale, series, two_sum

_SQRT_HALF = math.sqrt(0.5)
# The largest ((m - 1) / (m + 1))**2 for m between sqrt(1/2) and sqrt(2).
_LOG_BOUND = 0.0295


def _ln2_parts(x: Array) -> tuple[float, float]:
    """ln 2 as a sum whose first part has an exact product with any exponent."""
    form = format_of(x)
    high = leading_constant(math.log(2), form.mantissa - form.bias.bit_length() - 1)
    context = Context(prec=50)
    return high, float(context.subtract(context.ln(2), Decimal(high)))


def _reduce(x: Array, tail: Array | None = None) -> tuple[Array, Array]:
    """`p` and the integer `k` with `exp(x + tail) = (1 + p) * 2**k`. NaN gives some number."""
    form = format_of(x)
    limit = (form.bias + form.mantissa + 3) * math.log(2)
    whole = x if tail is None else x + tail
    inside = abs(whole) < limit
    whole = where(inside, whole, where(whole < 0, -limit, whole.like(limit)))
    # Truncation rounds down once the offset has made the number positive; floor would need a library on some CPUs.
    offset = 2 * form.bias
    k = (whole * (1 / math.log(2)) + (offset + 0.5)).to("i32") - offset
    high, low = _ln2_parts(x)
    n = k.to(form.name)
    if tail is None:
        r = (whole - n * high) - n * low
    else:
        r = (where(inside, x, whole) - n * high) + (where(inside, tail, 0) - n * low)
    return r + r * r * series(r, lambda i: 1 / math.factorial(i + 2), 0.35), k.to(form.integer)


def exp(x: Array) -> Array:
    p, k = _reduce(x)
    return where(x.is_nan(), x, scale(1 + p, k))


def expm1(x: Array) -> Array:
    p, k = _reduce(x)
    beyond = format_of(x).mantissa + 3
    factor = power_of_two(k.clamp(-beyond, beyond))
    near = where(k.eq(0), p, factor * p + (factor - 1))
    return where(x.is_nan() | x.eq(0), x, where(k > beyond, scale(1 + p, k), near))


def tanh(x: Array) -> Array:
    t = expm1(2 * abs(x).clamp(0, 20))
    return (t / (t + 2)).with_sign_of(x)


def logistic(x: Array) -> Array:
    return 1 / (1 + exp(-x))


def log(x: Array) -> Array:
    m, k = decompose(x, _SQRT_HALF)
    high, low = _ln2_parts(x)
    n, f = k.to("i32").to(x.dtype.mlir), m - 1
    # log(m) = 2 atanh(s) = 2s + s * rest, and 2s = f - s * f.
    s = f / (2 + f)
    rest = s * s * series(s * s, lambda i: 2 / (2 * i + 3), _LOG_BOUND)
    result = n * high + (f - (s * (f - rest) - n * low))
    special = where(x.eq(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)


def log1p(x: Array) -> Array:
    u, error = two_sum(x.like(1), x)
    correction = where((u > 0) & (u < math.inf), error / u, 0)
    return where(abs(x) < 2.0 ** -(format_of(x).mantissa // 2 + 1), x - 0.5 * x * x, log(u) + correction)


def _long_log(x: Array) -> tuple[Array, Array]:
    """The logarithm of a finite `x > 0` as an unevaluated sum, with about as many more bits as an exponent has."""
    digits = format_of(x).mantissa + 1
    half, quarter = digits // 2, digits // 4
    m, k = decompose(x, _SQRT_HALF)
    n, f = k.to("i32").to(x.dtype.mlir), m - 1
    s = f / (2 + f)
    s_high, f_high = leading(s, half), leading(f, half)
    s_low = (((f - 2 * s_high) - s_high * f_high) - s_high * (f - f_high)) / (2 + f)
    # The term 2/3 s**3 is too large to round: take out a part that is exact.
    t, two_thirds = leading(s, quarter), leading_constant(2 / 3, quarter)
    cube = t * t * t
    cubic_rest = cube * ((2 - 3 * two_thirds) / 3) + (2 / 3) * ((s_high - t) + s_low) * (s * s + s * t + t * t)
    square = s * s
    higher = s * square * square * series(square, lambda i: 2 / (2 * i + 5), _LOG_BOUND)
    high, low = _ln2_parts(x)
    partial, first_error = two_sum(2 * s_high, cube * two_thirds)
    total, second_error = two_sum(n * high, partial)
    return total, (((higher + cubic_rest) + 2 * s_low) + n * low) + (first_error + second_error)


def power(x: Array, y: Array) -> Array:
    """C's `pow`."""
    form = format_of(x)
    half = (form.mantissa + 1) // 2
    size = abs(x)
    high, low = _long_log(size)
    log_high = leading(high + low, half)
    log_low = (high - log_high) + low
    # Past this bound every base but one has overflowed or vanished.
    bounded = y.clamp(-(2.0 ** (form.mantissa + 14)), 2.0 ** (form.mantissa + 14))
    y_high = leading(bounded, half)
    p, k = _reduce(y_high * log_high, (bounded - y_high) * log_high + bounded * log_low)
    result = scale(1 + p, k)
    result = where(size.eq(0) | size.eq(math.inf), where(size.eq(0) ^ (y < 0), 0, x.like(math.inf)), result)

    # Every float from 2**(mantissa + 1) on is an even integer.
    small = where(abs(y) < 2.0 ** (form.mantissa + 1), y, 0)
    whole = small.to(form.integer)
    is_integer = whole.to(form.name).eq(small)
    result = where(x.sign_bit() & is_integer & (whole & 1).ne(0), -result, result)
    undefined = ((x < 0) & (x > -math.inf) & ~is_integer) | x.is_nan() | y.is_nan()
    return where(y.eq(0) | x.eq(1), 1, where(undefined, math.nan, where(y.eq(1), x, result)))

"""Values that carry what is known of them, so that two right compilers must agree.

An exact float holds an integer that its type represents, and so does every partial sum that leads to it. It is the
same in any order of evaluation, and anything may depend on it. Where a bound would outgrow the type, the operands are
first wrapped into a small range. Integers wrap by themselves. An inexact float comes from a smooth function and has
an allowance. It is only moved, added to, scaled and returned: it never meets a comparison.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

SMALL = 7
"""The bound of float inputs and of what a loop carries. Every float type holds these integers."""
MAX_ELEMENTS = 1 << 20
_MIN_STEP_WORK = 2000
"""What a step of a loop on the host costs, in elements."""
_STORAGE = {"float8_e4m3fn": "float32", "float8_e5m2": "float32", "int4": "int8", "uint4": "uint8"}
"""The type in which each computes. XLA may keep extra bits in arithmetic on these."""


class Rejected(Exception):
    """The program is not one on which compilers must agree, or it is too much work."""


class Value(NamedTuple):
    array: Any
    bound: float = SMALL
    """On the magnitude of a float, and of each part of a complex number. It says nothing of an integer."""
    error: float = 0.0

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return self.array.dtype

    def moved(self, array, *others):
        """An array whose elements are among this value's and the others'."""
        return Value(array, max(x.bound for x in (self, *others)), self.error)


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def is_complex(dtype):
    return jnp.issubdtype(dtype, jnp.complexfloating)


def is_narrow(dtype):
    return is_float(dtype) and jnp.dtype(dtype).itemsize < 4


def is_static(*sizes):
    return all(isinstance(size, int) for size in sizes)


def epsilon(dtype):
    return float(jnp.finfo(dtype).eps)


def limit(dtype):
    """The largest bound of an exact value, with room for `_wrap` to add 4."""
    return max(SMALL, 2 / epsilon(dtype) - 8) if is_float(dtype) else math.inf


def _wrap(x):
    """Modulo 8, from -4 to 3. The derivative is 1."""
    if is_complex(x.dtype):
        return lax.complex(_wrap(x.real), _wrap(x.imag))
    return x - 8 * lax.floor(x * 0.125 + 0.5)


@jax.custom_vjp
def _wrap_cotangent(x):
    return x


_wrap_cotangent.defvjp(lambda x: (x, None), lambda _, cotangent: (_wrap(cotangent),))


def small(x):
    if x.error:
        raise Rejected("an inexact value where an exact one is needed")
    return Value(_wrap(x.array), 4) if is_float(x.dtype) and x.bound > SMALL else x


def convert(x, dtype):
    dtype = jnp.dtype(dtype)
    if x.dtype == dtype:
        return x
    if is_complex(x.dtype) and not is_complex(dtype):
        x = x if 2 * x.bound <= limit(x.dtype) else small(x)
        return convert(Value(x.array.real - x.array.imag, 2 * x.bound), dtype)
    if x.dtype.name in _STORAGE:
        return convert(x.moved(x.array.astype(_STORAGE[x.dtype.name])), dtype)
    if dtype.kind == "b":
        return Value(x.array > 0 if is_float(x.dtype) else x.array & 1 == 1, 1)
    if x.dtype.kind == "b":
        return Value(x.array.astype(dtype), 1)
    if dtype.name in ("int4", "uint4"):
        return Value((convert(x, "int32").array & 7).astype(dtype))
    if not is_float(dtype):
        return Value(x.array.astype(dtype))
    if not is_float(x.dtype):
        return Value(((x.array & 7).astype("int8") - 3).astype(dtype), 4)
    x = x if x.bound <= limit(dtype) else small(x)
    # A narrow type would round the sums of cotangents.
    return x.moved((lax.stop_gradient(x.array) if is_narrow(dtype) else x.array).astype(dtype))


def number(x):
    """In a type that has arithmetic."""
    return convert(x, "int32" if x.dtype.kind == "b" else _STORAGE.get(x.dtype.name, x.dtype))


def real(x):
    """In a type that has an order."""
    return convert(x, jnp.finfo(x.dtype).dtype) if is_complex(x.dtype) else number(x)


def floating(x):
    return number(x) if is_float(x.dtype) else convert(x, "float32")


def summable(terms, *factors):
    """The factors, changed no more than it takes for a sum of so many products to be exact, and that sum's bound."""
    if not is_float(factors[0].dtype):
        return [x.array for x in factors], SMALL
    attempts = [lambda x: x, small]
    if is_narrow(factors[0].dtype):
        attempts += [lambda x: Value(jnp.sign(x.array), 1), lambda x: convert(small(x), "float32")]
    for attempt in attempts:
        made = list(map(attempt, factors))
        bound = max(terms, 1) * math.prod(x.bound for x in made) * (len(made) if is_complex(made[0].dtype) else 1)
        if bound <= limit(made[0].dtype):
            return [x.array for x in made], bound
    raise Rejected("a sum too long to be exact")


def resized(x, shape):
    """With this shape, and as many of its own elements as fit."""
    array, shape = x.array, tuple(shape)
    if array.shape == shape:
        return x
    if 0 in array.shape or 0 in shape:
        return Value(jnp.ones(shape, x.dtype))
    if array.shape == shape[len(shape) - array.ndim :]:
        return x.moved(jnp.broadcast_to(array, shape))
    if is_static(*array.shape, *shape):
        flat, size = array.ravel(), math.prod(shape)
        return x.moved((flat if size <= flat.size else jnp.tile(flat, -(-size // flat.size)))[:size].reshape(shape))
    array = array[(0,) * max(array.ndim - len(shape), 0)]
    array = lax.expand_dims(array, range(len(shape) - array.ndim))
    for axis, (have, want) in enumerate(zip(array.shape, shape, strict=True)):
        if have not in (want, 1):
            places = jnp.arange(want, dtype="int32")
            array = jnp.take(array, places % have if is_static(have) else places, axis, mode="clip")
    return x.moved(jnp.broadcast_to(array, shape))


def like(x, shape, dtype):
    return convert(resized(x, shape), dtype)


def ranked(x, rank=1):
    return x.moved(lax.expand_dims(x.array, range(rank - x.array.ndim))) if x.array.ndim < rank else x


class Scope(NamedTuple):
    """Where a step is traced."""

    values: dict
    sizes: tuple
    work: list
    """One number: the elements that the program may still compute."""
    repeats: int = 1
    """How often the loops around it run it."""
    batch: int = 1
    """The product of the sizes over which it is mapped."""
    under_grad: bool = False

    def largest(self, size):
        functions = {"floordiv": lambda a, b: a // b, "mod": lambda a, b: a % b}
        return max(eval(str(size).replace("^", "**"), functions | sizes) for sizes in self.sizes)

    def count(self, shape):
        return math.prod(map(self.largest, shape))

    def spend(self, elements):
        self.work[0] -= self.repeats * max(self.batch * elements, _MIN_STEP_WORK)
        if self.work[0] < 0:
            raise Rejected("too much work")

    def repeated(self, times):
        return self._replace(repeats=self.repeats * max(self.largest(times), 1))

    def mapped(self, size):
        return self._replace(batch=self.batch * max(self.largest(size), 1))

    def read(self, x):
        """Under `grad`, each use of a value wraps its cotangent, which thus stays exact too."""
        wraps = self.under_grad and is_float(x.dtype) and not is_narrow(x.dtype)
        return x.moved(_wrap_cotangent(x.array)) if wraps else x

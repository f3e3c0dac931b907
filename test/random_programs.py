"""A seeded generator of well-typed programs. `python test/random_programs.py FIRST LAST [TARGET [PASS...]]` runs many.

Every float holds a small integer, so each result is exact in any order of evaluation and must equal XLA's.
"""

import math
import random
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from harness import assert_matches_xla, lower

SIZES = [1, 2, 2, 3, 3, 4, 5, 7, 16, 19, 37, 70]
DTYPES = ["float32"] * 5 + ["int32"] * 3 + ["uint32", "int8", "uint8", "int16", "float16", "bfloat16"]
MOST_ELEMENTS = 3000


class Program:
    """Each method named `op_*` makes values from one that it is given and others of the pool."""

    def __init__(self, rng, pool, depth=0):
        self.rng, self.pool, self.depth = rng, list(pool), depth

    def run(self, steps):
        names = [name for name in dir(self) if name.startswith("op_") and (self.depth < 2 or "control" not in name)]
        for _ in range(steps):
            made = getattr(self, self.rng.choice(names + ["op_binary"] * 4))(self.pick())
            self.pool += [x for x in jax.tree.leaves(made) if 0 < x.size <= MOST_ELEMENTS and x.ndim <= 4]
        return self

    def pick(self):
        return self.rng.choice(self.pool[-4:] if self.rng.random() < 0.6 else self.pool)

    def like(self, shape, dtype, value=None):
        x = self.pick() if value is None else value
        x = x if x.dtype == dtype else self.small(x).astype(dtype)
        return x if x.shape == tuple(shape) else jnp.resize(x, tuple(shape))

    def small(self, x):
        """From 0 to 7, which every type holds."""
        return (x.astype("int32") & 7).astype(x.dtype)

    def indices(self, shape, reach):
        """Some are out of range."""
        spread = self.like(shape, "int32") * 5 + jnp.arange(math.prod(shape)).reshape(shape) * 3
        return (spread % (reach + 3) - 1).astype(self.rng.choice(["int32", "int32", "uint32", "int8"]))

    def some(self, items):
        return [item for item in items if self.rng.random() < 0.5]

    def summed(self, function, *operands):
        """A narrow float would round a long sum."""
        wide = [
            self.small(x).astype("float32" if x.dtype in (jnp.float16, jnp.bfloat16) else x.dtype) for x in operands
        ]
        return self.small(function(*wide))

    def op_binary(self, x):
        y = self.like(self.rng.choice([x.shape, x.shape, x.shape[1:], ()]), x.dtype)
        choices = [
            jnp.maximum,
            jnp.minimum,
            lambda x, y: jnp.where(x > y, x, y + 1),
            lambda x, y: self.small(x) * self.small(y) - y,
        ]
        if x.dtype.kind in "iu":
            choices += [jnp.add, jnp.multiply, jnp.bitwise_xor, jnp.left_shift, jnp.right_shift, lax.div, lax.rem]
        result = self.rng.choice(choices)(x, jnp.broadcast_to(y, x.shape))
        return result if x.dtype.kind in "iu" else jnp.clip(result, -100, 100)

    def op_convert(self, x):
        return self.like(x.shape, self.rng.choice(DTYPES), x)

    def op_constant(self, x):
        if x.ndim and self.rng.random() < 0.5:
            return self.small(lax.broadcasted_iota("int32", x.shape, self.rng.randrange(x.ndim))).astype(x.dtype)
        return jnp.asarray(np.random.default_rng(self.rng.randrange(99)).integers(0, 9, x.shape), x.dtype)

    def op_transpose(self, x):
        return x.transpose(self.rng.sample(range(x.ndim), x.ndim))

    def op_reshape(self, x):
        return x.reshape(self.rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0]), -1)

    def op_broadcast(self, x):
        axis = self.rng.randint(0, x.ndim)
        return jnp.broadcast_to(jnp.expand_dims(x, axis), (*x.shape[:axis], self.rng.choice(SIZES), *x.shape[axis:]))

    def op_slice(self, x):
        return lax.rev(x, self.some(range(x.ndim)))[
            tuple(slice(self.rng.randint(0, n // 2), None, self.rng.choice([1, 1, 2, 3])) for n in x.shape)
        ]

    def op_pad(self, x):
        edges = [
            (self.rng.randint(-(n // 2), 2), self.rng.randint(-(n // 3), 2), self.rng.choice([0, 0, 1]))
            for n in x.shape
        ]
        return lax.pad(x, self.like((), x.dtype), edges)

    def op_concatenate(self, x):
        x = jnp.atleast_1d(x)
        return jnp.concatenate([x, self.like(x.shape, x.dtype), x], self.rng.randrange(x.ndim))

    def op_dynamic_slice(self, x):
        x = jnp.atleast_1d(x)
        starts = list(self.indices((x.ndim,), max(x.shape)))
        return lax.dynamic_slice(x, starts, [self.rng.randint(1, n) for n in x.shape])

    def op_update(self, x):
        starts = list(self.indices((x.ndim,), max(x.shape))) if x.ndim else []
        return lax.dynamic_update_slice(x, self.like([self.rng.randint(1, n) for n in x.shape], x.dtype), starts)

    def op_gather(self, x):
        x = jnp.atleast_1d(x)
        axis = self.rng.randrange(x.ndim)
        if self.rng.random() < 0.3:
            return jnp.take_along_axis(x, self.indices(x.shape, x.shape[axis]), axis, mode="clip")
        return x[(slice(None),) * axis + (self.indices((self.rng.choice(SIZES),), x.shape[axis]),)]

    def op_scatter(self, x):
        x = jnp.atleast_1d(x)
        axis = self.rng.randrange(x.ndim)
        at = (slice(self.rng.choice([0, 1]), None),) * axis + (
            self.indices(self.rng.choice([(), (3,), (2, 2)]), x.shape[axis]),
        )
        update = self.small(self.like(x[at].shape, x.dtype))
        return getattr(self.small(x).at[at], self.rng.choice(["add", "max", "set"]))(update)

    def op_reduce(self, x):
        axes = tuple(self.some(range(x.ndim)))
        if x.ndim and self.rng.random() < 0.3:
            return self.rng.choice([jnp.argmax, jnp.argmin])(x, self.rng.randrange(x.ndim))
        sums = [lambda: self.summed(lambda x: x.sum(axes), x), lambda: (x > 3).any(axes).astype("int32")]
        return self.rng.choice([*sums, lambda: x.max(axes), lambda: x.min(axes)])()

    def op_dot(self, x):
        left = "abcd"[: x.ndim]
        right = self.some(left) + self.some("yz")
        self.rng.shuffle(right)
        kept = [c for c in sorted({*left, *right}) if c not in left or c not in right or self.rng.random() < 0.3]
        sizes = dict(zip(left, x.shape, strict=True)) | {"y": self.rng.choice(SIZES), "z": self.rng.choice(SIZES[:6])}
        y = self.like([sizes[c] for c in right], x.dtype)
        return self.summed(lambda x, y: jnp.einsum(f"{left},{''.join(right)}->{''.join(kept)}", x, y), x, y)

    def op_convolution(self, x):
        x = jnp.atleast_3d(x) if x.ndim < 4 else x[0]
        layout = self.rng.choice(["NHC", "NCH"])
        channels = x.shape[layout.index("C")]
        groups = self.rng.choice([n for n in (1, 1, 2, channels) if channels % n == 0])
        kernel = self.like((self.rng.randint(1, 3), channels // groups, groups * self.rng.choice([1, 2, 5])), "float32")
        stride, spacing, dilation = ([self.rng.randint(1, 2)] for _ in range(3))

        def convolve(x, kernel):
            return lax.conv_general_dilated(
                x, kernel, stride, [(3, 2)], spacing, dilation, (layout, "HIO", layout), groups
            )

        return self.summed(convolve, self.like(x.shape, "float32", x), kernel)

    def op_sort(self, x):
        x = jnp.atleast_1d(x)
        axis = self.rng.randrange(x.ndim)
        top = lambda: lax.top_k(self.small(x), self.rng.randint(1, x.shape[-1]))  # noqa: E731
        return self.rng.choice([lambda: jnp.sort(x, axis), lambda: jnp.argsort(x, axis), top])()

    def op_window(self, x):
        x = jnp.atleast_1d(x)
        axis, reverse = self.rng.randrange(x.ndim), self.rng.random() < 0.5
        window, strides = ([self.rng.choice([1, 1, 2, 3]) for _ in x.shape] for _ in range(2))

        def pool(x):
            return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, "SAME")

        floats = self.like(x.shape, "float32", x)
        return self.rng.choice([
            lambda: self.summed(lambda x: lax.cumsum(x, axis, reverse), x),
            lambda: pool(floats),
            lambda: self.small(jax.grad(lambda x: pool(x).sum())(floats)),
        ])()  # fmt: skip

    def body(self, carried, *extra):
        """New values of the carried ones. Some are swapped, kept, or updated in place."""
        inner = Program(self.rng, [*self.rng.sample(self.pool, 2), *extra, *carried], self.depth + 1).run(
            self.rng.randint(1, 4)
        )

        def following(x):
            how = self.rng.choice(
                [inner.op_binary, inner.op_update, inner.op_scatter, lambda x: x, lambda x: inner.pick()]
            )
            return inner.like(x.shape, x.dtype, how(x))

        return [following(x) for x in carried]

    def op_control_while(self, x):
        limit = self.like((), "int32") % 4 if self.rng.random() < 0.7 else self.rng.choice([2, 9])
        return lax.fori_loop(
            0, limit, lambda i, carried: self.body(carried, jnp.int32(i)), [x, self.pick(), self.pick()]
        )

    def op_control_scan(self, x):
        def step(carried, item):
            carried = self.body(carried, item)
            return carried, carried[0]

        return lax.scan(step, [self.pick(), self.pick()], jnp.atleast_1d(x), reverse=self.rng.random() < 0.3)

    def op_control_case(self, x):
        branches = [lambda carried: self.body(carried) for _ in range(self.rng.randint(2, 3))]
        return lax.switch(self.like((), "int32") % 4, branches, [x, self.pick()])


def generate(seed, steps=12):
    """The text of a program, and its arguments."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    shapes = [[rng.choice(SIZES[: -3 if rank == 3 else None]) for _ in range(rank)] for rank in (1, 2, 3)]
    arguments = [jnp.asarray(values.integers(0, 50, shape), rng.choice(DTYPES)) for shape in shapes]

    def function(*arguments):
        made = Program(rng, arguments).run(steps).pool[len(arguments) :]
        return [x for x in made[:-3] if rng.random() < 0.5] + made[-3:]

    return lower(function, *arguments), [np.asarray(x) for x in arguments]


def check(seed, target="cpu", disable=()):
    program, arguments = generate(seed)
    assert_matches_xla(program, *arguments, target=target, ulps=0, disable=disable, timeout=60)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(seed, *sys.argv[3:4], disable=sys.argv[4:])
        except Exception as error:
            print(seed, type(error).__name__, " ".join(str(error).split())[:300], flush=True)

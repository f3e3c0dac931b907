"""The steps with a body, and the tracing of a whole program."""

import jax
import jax.numpy as jnp
from jax import lax

from generator import values as v
from generator.ops import AXES, BOOL, OPS, op
from generator.values import Rejected, Value

TRIPS = (2, 0, 1, 3, 3, 8, 9, 9, 12)
"""Loops of up to 8 are unrolled."""


def trace(scope, block, parameters=()):
    scope = scope._replace(values=scope.values | dict(zip(block.parameters, parameters, strict=True)))
    for step in block.steps:
        kind, operands = OPS[step.op], [scope.read(scope.values[name]) for name in step.operands]
        if any(x.error for x in operands[kind.inexact == "keeps" :]):
            raise Rejected(f"an inexact operand of {step.op}")
        if step.bodies:
            results = kind.function(scope, step.bodies, operands, **step.options)
        else:
            results = [kind.function(scope, *operands, **step.options)]
        for name, x in zip(step.results, results, strict=True):
            scope.spend(count := scope.count(x.shape))
            if count * scope.batch > v.MAX_ELEMENTS or len(x.shape) > 5:
                raise Rejected("too large an array")
            scope.values[name] = x
    return [scope.read(scope.values[name]) for name in block.results]


def _start(values):
    return [v.small(x).array for x in values]


def _next(values, carried):
    """What is carried keeps its type, and stays small."""
    return [v.small(v.like(_exact(x), old.shape, old.dtype)).array for x, old in zip(values, carried, strict=True)]


def _exact(x):
    if x.error:
        raise Rejected("an inexact value is carried")
    return x


def _transformed(transform, scope, body, operands):
    """For a transformation whose results are those of the body."""
    known = []

    def function(*arrays):
        known[:] = trace(scope, body, [x.moved(array) for x, array in zip(operands, arrays, strict=True)])
        return [x.array for x in known]

    arrays = transform(function)(*(x.array for x in operands))
    return [x.moved(array) for x, array in zip(known, arrays, strict=True)]


@op(4, length=(*TRIPS, None, None, None), reverse=BOOL, unroll=(1, 1, 1, 2))
def scan(scope, bodies, operands, length, reverse, unroll):
    """Over the first operand. The first result is stacked."""
    items, stacked = v.ranked(operands[0]), []
    if length is not None or scope.largest(items.shape[0]) > 400:
        items = v.resized(items, (9 if length is None else length, *items.shape[1:]))

    def step(carried, item):
        first, *rest = trace(scope.repeated(items.shape[0]), bodies[0], [items.moved(item), *map(Value, carried)])
        stacked[:] = [first]
        return _next(rest, carried), first.array

    unroll = unroll if v.is_static(items.shape[0]) else 1
    carried, array = lax.scan(step, _start(operands[1:]), items.array, reverse=reverse, unroll=unroll)
    return [stacked[0].moved(array), *map(Value, carried)]


@op(3, how=("fixed", "traced", "while"), trips=TRIPS)
def loop(scope, bodies, operands, how, trips):
    """The first operand gives a traced count, and the body's first result the stride of a `while`."""

    def step(index, carried):
        first, *rest = trace(scope.repeated(trips), bodies[0], [Value(jnp.int32(index)), *map(Value, carried)])
        return index + 1 + (v.like(_exact(first), (), "int32").array & 1), _next(rest, carried)

    count, carried = trips - (v.like(operands[0], (), "int32").array & 1), _start(operands[1:])
    # JAX differentiates only a loop with a fixed count.
    if how == "fixed" or scope.under_grad:
        carried = lax.fori_loop(0, trips, lambda *state: step(*state)[1], carried)
    elif how == "traced":
        carried = lax.fori_loop(jnp.int32(0), count, lambda *state: step(*state)[1], carried)
    else:
        count, carried = lax.while_loop(lambda s: s[0] < count, lambda s: step(*s), (jnp.int32(0), carried))
    return [Value(count), *map(Value, carried)]


@op(3)
def branch(scope, bodies, operands):
    """A `cond` or a `switch` on the first operand. The index of a `switch` may be out of range."""
    branches = [lambda given, body=body: _next(trace(scope, body, list(map(Value, given))), given) for body in bodies]
    index = v.like(operands[0], (), "int32").array
    if len(bodies) == 2:
        return map(Value, lax.cond(index & 1 == 1, *branches, _start(operands)))
    return map(Value, lax.switch(index % 5 - 1, branches, _start(operands)))


@op(1.5, axis=AXES)
def vmap(scope, bodies, operands, axis):
    """Over an axis of the first operand, and of each other that has one of that size there."""
    operands = [v.ranked(operands[0]), *operands[1:]]
    axis %= len(operands[0].shape)
    size = operands[0].shape[axis]
    axes = [axis if x.shape[axis : axis + 1] == (size,) else None for x in operands]
    return _transformed(lambda function: jax.vmap(function, axes), scope.mapped(size), bodies[0], operands)


@op(1.5, how=("jit", "checkpoint", "checkpoint"))
def call(scope, bodies, operands, how):
    return _transformed(getattr(jax, how), scope, bodies[0], operands)


@op(2, checkpoint=BOOL)
def grad(scope, bodies, operands, checkpoint):
    """Of a weighted sum of the body's results, with respect to each operand."""
    scope = scope._replace(under_grad=True)
    operands = [x if v.is_float(x.dtype) and not v.is_narrow(x.dtype) else v.convert(x, "float32") for x in operands]

    def loss(arrays):
        given = [scope.read(x.moved(array)) for x, array in zip(operands, arrays, strict=True)]
        results = [v.small(v.floating(_exact(x))).array for x in trace(scope, bodies[0], given)]
        return sum((x * lax.stop_gradient(x + 1)).real.astype("float32").sum() for x in results)

    return map(Value, jax.grad(jax.checkpoint(loss) if checkpoint else loss)([x.array for x in operands]))


CONTROL = ("scan", "loop", "branch", "vmap", "call", "grad")

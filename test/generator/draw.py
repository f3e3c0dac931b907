"""From a seed to a program, with no tracing."""

import itertools
import random

from generator.control import CONTROL
from generator.ops import DTYPES, OPS, RARE_DTYPES, WIDE_DTYPES
from generator.program import Block, Input, Program, Step, walk

_SIZES = (1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 19, 33, 70)
# About the limits of sorts (100, 128), cumulative sums (1,024), split sums (4,096), kernels (8,192) and tiled dots.
_MEDIUM = ((99,), (129,), (3, 1025), (4096,), (4097,), (8193,), (64, 65), (128, 128), (200, 96), (2, 12, 12, 16))
# Fusion stops above 65,536 elements, and then a loop runs on the host.
_LARGE = ((65536,), (65537,), (70001,), (257, 256), (260, 260), (3, 22000), (22000, 3), (9, 8200), (41, 40, 41))
_MAX_DEPTH = 3
_MAX_STEPS = (5, 6, 7, 12)
"""The time to compile follows the number of steps. Faults follow how they are combined."""
_UPDATES = ("update", "update", "scatter", "scatter", "concatenate", "pad", "roll")
_VIEWS = ("barrier", "barrier", "barrier", "reshape", "slice", "transpose", "generate")
"""What a compiler may give the memory of its operand, or of a constant."""
_KEEP_SHAPE = (
    "arithmetic",
    "compare",
    "integer",
    "unary",
    "barrier",
    "update",
    "scatter",
    "roll",
    "generate",
    "cumulative",
)
_WITHOUT_F64 = ("vulkan", "metal")


def has_f64(target):
    return target.partition(":")[0] not in _WITHOUT_F64


def draw(seed, attempt=0, *, target="cpu", symbolic=False):
    """Each attempt at a seed has the same inputs, so that rejecting some does not favour small arrays."""
    return _Draw(seed, attempt, target, symbolic).program


class _Draw:
    def __init__(self, seed, attempt, target, symbolic):
        self.rng = rng = random.Random(f"{seed} {symbolic}")
        self.names, self.inexact, self.used = (f"v{n}" for n in itertools.count()), set(), set()
        x64 = rng.random() < 0.25
        wide = [name for name in WIDE_DTYPES if x64 and (has_f64(target) or "int" in name)]
        self.dtypes = [*DTYPES, *wide * 6, *RARE_DTYPES * (rng.random() < 0.25)]
        inputs, sizes = self.inputs(symbolic)
        self.indices = {inputs[0].name}
        self.full = {x.name for x in inputs if x.shape == inputs[-1].shape}
        """The names of values that have the main shape."""
        self.many = [x.name for x in inputs] if len(inputs) > 20 else None

        self.nesting = rng.choice([0, 0, 1, 2, 2])
        """The depth down to which each block has a step with a body."""
        length = rng.choice(_MAX_STEPS) - symbolic + self.nesting

        rng.seed(f"{seed} {symbolic} {attempt}")
        while len(list(walk(main := self.main([x.name for x in inputs])))) > length:
            pass
        self.program = Program(inputs, main, sizes, x64)

    def main(self, pool):
        rng, self.used = self.rng, set()
        steps = self.steps(pool, rng.randint(3, 6), depth=0, under_grad=False)
        if self.many:
            steps.append(self.step(pool, "combine"))
        # Whatever nothing uses is a result. Some results are still in use, or are inputs, or come twice.
        results = [name for step in steps for name in step.results if name not in self.used or rng.random() < 0.25]
        results += rng.choices(pool, k=rng.choice([0, 0, 1, 2]))
        return Block((), tuple(steps), tuple(results))

    def small_shape(self):
        shape = self.rng.choices(_SIZES, k=self.rng.choice([0, 1, 1, 2, 2, 2, 3]))
        return tuple(0 if self.rng.random() < 0.04 else size for size in shape)

    def inputs(self, symbolic):
        """Most share a shape and a dtype, as a user's do, so that steps combine them as they are."""
        rng, sizes = self.rng, ({}, {})
        shape = rng.choices([self.small_shape(), rng.choice(_MEDIUM), rng.choice(_LARGE)], [3, 2, 5])[0]
        if symbolic:
            shape = shape or (5,)
            axes = dict(zip(rng.sample(range(len(shape)), min(len(shape), rng.randint(1, 2))), "nm", strict=False))
            first = {name: max(shape[axis], 1) for axis, name in axes.items()}
            sizes = (first, {name: rng.choice([n for n in _SIZES if n != first[name]]) for name in first})
            shape = tuple(axes.get(axis, size) for axis, size in enumerate(shape))
        dtype, inputs = rng.choice(self.dtypes), [Input(next(self.names), (), "int32")]
        for _ in range(rng.randint(1, 2)):
            own = rng.choice([shape, shape, shape, shape[1:], shape[:1], (), self.small_shape()])
            is_static = all(isinstance(size, int) for size in own)
            kind = rng.choice(["argument", "donated", "constant" if is_static else "argument"])
            inputs.append(Input(next(self.names), own, rng.choice([dtype, rng.choice(self.dtypes)]), kind))
        # A dispatch binds at most 32 buffers, and the passes start to cut at 24.
        for _ in range(rng.choice([22, 28, 33, 40]) if rng.random() < 0.06 else rng.randint(1, 2)):
            inputs.append(Input(next(self.names), shape, dtype, rng.choice(["argument", "argument", "donated"])))
        return tuple(inputs), sizes

    def pick(self, pool, exact=True, prefer=None):
        names = [name for name in pool if not exact or name not in self.inexact]
        if self.rng.random() < 0.7:
            names = [name for name in names if name in (prefer or self.full)] or names
        name = self.rng.choice(self.rng.choice([names[-1:], names[-3:], names]))
        self.used.add(name)
        return name

    def steps(self, pool, count, depth, under_grad):
        """Adds their results to the pool. A body counts as some of the steps, which keeps a program short."""
        kinds = [x for x in OPS if (x not in CONTROL or depth < _MAX_DEPTH) and (x != "grad" or not under_grad)]
        weights = [OPS[x].weight * (1.5 if x in CONTROL and depth < 2 else 1) for x in kinds]
        rng, steps, nests = self.rng, [], depth < self.nesting
        while count > 0 or nests:
            kind = "combine" if self.many and rng.random() < 0.15 else rng.choices(kinds, weights)[0]
            if nests and (count <= 3 or rng.random() < 0.5):
                kind, nests = rng.choice([x for x in (*CONTROL, "scan", "scan", "loop") if x in kinds]), False
            elif rng.random() < 0.15:
                kind = rng.choice(_VIEWS)
            steps += self.control(pool, kind, depth, under_grad) if kind in CONTROL else [self.step(pool, kind)]
            if kind in (*_VIEWS, *CONTROL) and rng.random() < (0.3 if kind in CONTROL else 0.7):
                steps.append(self.update(pool, rng.choice(steps[-1].results)))
            count -= 3 if kind in CONTROL else 1
        return steps

    def options(self, kind):
        choices = OPS[kind].options
        return {name: self.rng.choice(self.dtypes if name == "dtype" else choices[name]) for name in choices}

    def update(self, pool, name):
        self.used.add(name)
        return self.step(pool, "update" if name in self.inexact else self.rng.choice(_UPDATES), name)

    def step(self, pool, kind, first=None):
        op, result = OPS[kind], next(self.names)
        operands = [first or self.pick(pool, op.inexact != "keeps")]
        operands += [self.pick(pool, prefer=self.indices if name == "at" else None) for name in op.operands[1:]]
        if kind in _KEEP_SHAPE and operands[0] in self.full:
            self.full.add(result)
        if op.inexact == "makes" or operands[0] in self.inexact:
            self.inexact.add(result)
        pool.append(result)
        return Step((result,), kind, tuple(self.many[::-1] if kind == "combine" else operands), self.options(kind))

    def control(self, pool, kind, depth, under_grad):
        count = self.rng.choice([2, 2, 3, 3, 4] if kind in ("scan", "loop", "branch") else [1, 2, 2])
        first = self.pick(pool, prefer=self.indices if kind in ("loop", "branch") else None)
        # What is carried often starts from a constant, and often from the same one.
        starts = [self.step(pool, "generate")] if count > 1 and self.rng.random() < 0.35 else []
        fresh = set(starts[0].results) if starts else None
        operands = (first, *(self.pick(pool, prefer=fresh) for _ in range(count - 1)))
        branches = self.rng.choice([2, 2, 3]) if kind == "branch" else 1
        bodies = tuple(
            self.body(pool, kind, operands, depth + 1, under_grad or kind == "grad") for _ in range(branches)
        )
        results = tuple(next(self.names) for _ in operands)
        self.inexact |= {name for name, inner in zip(results, bodies[0].results, strict=True) if inner in self.inexact}
        self.full |= {
            new for new, old in list(zip(results, operands, strict=True))[kind == "scan" :] if old in self.full
        }
        pool += results
        return [*starts, Step(results, kind, operands, self.options(kind), bodies)]

    def body(self, outer, kind, operands, depth, under_grad):
        rng, count, parameters = self.rng, len(operands), tuple(next(self.names) for _ in operands)
        for parameter, operand in list(zip(parameters, operands, strict=True))[kind == "scan" :]:
            if operand in self.full:
                self.full.add(parameter)
        if kind == "loop":
            self.indices.add(parameters[0])
        pool = [*outer, *parameters]
        steps = self.steps(pool, rng.randint(kind != "branch", 2), depth, under_grad)
        results = [None] * count
        # The first result of a loop or a branch is mostly a scalar, in which a step's work would be lost.
        for place in [*rng.sample(range(1, count), count - 1), 0]:
            exact = not (kind in ("vmap", "call") or (kind == "scan" and place == 0))
            made = [name for step in steps for name in step.results]
            unused = [name for name in made if name not in self.used and not (exact and name in self.inexact)]
            how = rng.choice(["unused"] * 8 * bool(unused) + ["updated", "updated", "kept", "swapped", "any"])
            if place == 0 and kind in ("loop", "branch") and how != "unused":
                how = "kept"
            if how == "updated":
                steps.append(self.step(pool, rng.choice(["update", "scatter", "arithmetic"]), parameters[place]))
            results[place] = {
                "unused": unused and unused[-1],
                "updated": pool[-1],
                "kept": parameters[place],
                "swapped": rng.choice(parameters),
            }.get(how) or self.pick(pool, exact)
            self.used.add(results[place])
        if count > 2 and rng.random() < 0.3:
            results[1:3] = rng.choice([(parameters[2], parameters[1]), (parameters[2], results[1])])
        return Block(parameters, tuple(steps), tuple(results))

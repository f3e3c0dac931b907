"""Programs of many elementwise ops, inputs that cover a type's whole range, and errors in ulp."""

import ml_dtypes
import numpy as np

from irkit import dtypes

BINARY = {
    "add", "subtract", "multiply", "divide", "remainder", "power", "atan2", "maximum", "minimum", "and", "or", "xor",
    "shift_left", "shift_right_logical", "shift_right_arithmetic", "chlo.next_after", "chlo.zeta", "chlo.polygamma",
    "compare",
}  # fmt: skip


def tensor(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def function(arguments, lines, results):
    """The text of `main`. `arguments` and `results` map names to types."""
    signature = ", ".join(f"{name}: {type_}" for name, type_ in arguments.items())
    types = ", ".join(results.values())
    body = "\n  ".join([*lines, f"return {', '.join(results)} : {types}"])
    return f"func.func @main({signature}) -> ({types}) {{\n  {body}\n}}"


def program(ops, element, shape):
    """A function of `%x` and `%y` with one result for each op. `convert:i8` gives a result another type.

    `compare/LT:i1` and `compare/LT/TOTALORDER:i1` are comparisons.
    """
    t = tensor(shape, element)
    lines, results = [], {}
    for i, op in enumerate(ops):
        op, _, to = op.partition(":")
        op, *cases = op.split("/")
        keys = [("comparison_direction",) * 2, ("compare_type", "comparison_type")]
        attributes = ", ".join(
            f"{key} = #stablehlo<{kind} {case}>" for (key, kind), case in zip(keys, cases, strict=False)
        )
        operands = ["%x", "%y"] if op in BINARY else ["%x"]
        results[f"%{i}"] = tensor(shape, to or element)
        name = op if "." in op else f"stablehlo.{op}"
        types = f"({', '.join([t] * len(operands))}) -> {results[f'%{i}']}"
        lines.append(f'%{i} = "{name}"({", ".join(operands)}) {{{attributes}}} : {types}')
    return function({"%x": t, "%y": t}, lines, results)


def _special(dtype):
    if dtype.kind == "bool":
        return np.array([False, True])
    if dtype.kind == "float":
        info = ml_dtypes.finfo(dtype.numpy)
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 100, float(info.smallest_normal), float(info.max), np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan]).astype(dtype.numpy)
    info = ml_dtypes.iinfo(dtype.numpy)
    near = [0, 1, 2, 3, 7, -1, -2, -3, dtype.bits - 1, dtype.bits, 65, info.min, info.min + 1, info.max - 1, info.max]
    return np.array([n for n in near if info.min <= n <= info.max], dtype.numpy)


def _spread(dtype, rng, count):
    if dtype.kind != "float":
        raw = rng.integers(0, 2**64, count, np.uint64)
        return raw % 2 == 0 if dtype.kind == "bool" else raw.astype(np.int64).astype(dtype.numpy)
    info = ml_dtypes.finfo(dtype.numpy)
    reach = rng.choice([1, 3, 9, info.maxexp], count)
    exponents = (rng.uniform(-1, 1, count) * reach).clip(info.minexp, np.log2(float(info.max)) - 0.01)
    return (rng.choice([-1, 1], count) * np.exp2(exponents)).astype(dtype.numpy)


def operands(element, count=1024, seed=0):
    """Two arrays: every pair of the type's special values, then values of every size. None is subnormal."""
    dtype, rng = dtypes.BY_MLIR[element], np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        grids = np.meshgrid(_special(dtype), _special(dtype))
        return [np.concatenate([grid.ravel(), _spread(dtype, rng, count - grid.size)]) for grid in grids]


def ulps(got, want):
    """The error of each element. Subnormal numbers count as zero, since both XLA and IREE flush them."""
    info = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        wide = np.clongdouble if got.dtype.kind == "c" else np.longdouble
        rounded = want.astype(got.dtype)
        got, rounded, want = (x.astype(x.dtype if x.dtype.kind in "fc" else np.float64) for x in (got, rounded, want))
        got, want = got.astype(wide), want.astype(wide)
        unit = np.exp2(np.floor(np.log2(np.abs(want)))) * float(info.eps)
        error = np.nan_to_num(np.abs(got - want) / unit, nan=np.inf, posinf=np.inf)
        tiny = np.maximum(np.abs(got), np.abs(want)) <= float(info.smallest_normal)
        return np.where((got == rounded) | (np.isnan(got) & np.isnan(want)) | tiny, 0, error).astype(np.float64)


def assert_within(limit, got, want, inputs, label):
    error = (
        ulps(got, want)
        if dtypes.from_numpy(got.dtype).kind in ("float", "complex")
        else np.where(got != want, np.inf, 0)
    )
    bad = np.flatnonzero(error > limit)
    worst = [f"{[x.flat[i] for x in inputs]} gives {got.flat[i]}, not {want.flat[i]}" for i in bad[:4]]
    assert not bad.size, f"{label}: {bad.size} wrong, by up to {np.nanmax(error):.3g} ulp: " + "; ".join(worst)

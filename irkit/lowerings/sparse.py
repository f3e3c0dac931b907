"""The calls of `jax.experimental.sparse` on COO and CSR matrices, as gathers and scatters."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from irkit import hlo
from irkit.hlo import Array, Size, where
from irkit.lowerings import linalg
from irkit.lowerings.operations import Operation
from irkit.lowerings.site import Site
from irkit.mlir import ir, stablehlo


def targets(*operations: str) -> list[str]:
    return [
        f"{prefix}sparse_{form}_{operation}_ffi{version}"
        for prefix in ("cu", "hip")
        for form in ("coo", "csr")
        for operation in operations
        for version in ("", "_v2")
    ]


def _running_sum(vector: ir.Value) -> Array:
    (n,) = vector.type.shape
    if not n:
        return Array(vector)
    padding = hlo.dense([[n - 1, 0]], "i64")
    op = stablehlo.ReduceWindowOp(
        [vector.type], [vector], [hlo.constant(0, vector.type.element_type)], [n], padding=padding
    )
    hlo.region(op.body, [op.operands[1].type] * 2, operator.add)
    return Array(op.result)


def _added_at(shape: Sequence[Size], indices: Sequence[ir.Value], updates: ir.Value) -> ir.Value:
    """Zeros, plus `updates[i]` at `indices[0][i], indices[1][i], ...`. An index out of range adds nothing."""
    leading, element = list(range(len(indices))), updates.type.element_type
    places = stablehlo.concatenate([hlo.reshape(index, [hlo.size(index, 0), 1]) for index in indices], 1)
    numbers = stablehlo.ScatterDimensionNumbers.get(
        update_window_dims=list(range(1, updates.type.rank)),
        inserted_window_dims=leading,
        input_batching_dims=[],
        scatter_indices_batching_dims=[],
        scattered_dims_to_operand_dims=leading,
        index_vector_dim=1,
    )
    zeros = hlo.full(shape, 0, element)
    op = stablehlo.ScatterOp([zeros.type], [zeros], places, [updates], numbers)
    hlo.region(op.update_computation, [hlo.tensor_type([], element)] * 2, operator.add)
    return op.result


def _rows_at(dense: ir.Value, index: ir.Value) -> ir.Value:
    numbers = stablehlo.GatherDimensionNumbers.get(
        offset_dims=list(range(1, dense.type.rank)),
        collapsed_slice_dims=[0],
        operand_batching_dims=[],
        start_indices_batching_dims=[],
        start_index_map=[0],
        index_vector_dim=1,
    )
    sizes = [1, *hlo.shape(dense)[1:]]
    if hlo.is_static(sizes):
        return stablehlo.gather(dense, index, numbers, sizes)
    return stablehlo.dynamic_gather(dense, index, hlo.shape_value(sizes), numbers)


def _entries(site: Site, *, is_csr: bool, pointers_first: bool = False) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The values, rows and columns. The padding of a CSR matrix gets a row that is out of range."""
    site.expect_row_major()
    data, first, second = site.call.operands[:3]
    rows, columns = (second, first) if is_csr and not pointers_first else (first, second)
    if any(x.type.rank != 1 or not x.type.has_static_shape for x in (data, rows, columns)):
        raise site.refuse("needs values and indices with one axis of static length")
    if rows.type.element_type != columns.type.element_type or hlo.dtype(rows).kind not in ("signed", "unsigned"):
        raise site.refuse("needs indices of one integer type")
    if is_csr:
        ends = hlo.section(rows, 0, min(1, rows.type.shape[0]), max(rows.type.shape[0] - 1, 0))
        rows = _running_sum(_added_at(data.type.shape, [ends], hlo.full_like(ends, 1)))
    if not data.type.shape == rows.type.shape == columns.type.shape:
        raise site.refuse("has more or fewer indices than values")
    return data, rows, columns


def _expect(site: Site, operands: int, results: int) -> None:
    """The GPU's calls before `_v2` have a workspace as a further result."""
    target = site.call.target
    site.expect(operands, results + (target.endswith("_ffi") and not target.startswith("cpu_")))


def _is_transposed(site: Site) -> bool:
    if site.call.target.endswith("_v2"):
        return bool(site.field("transpose"))
    # Each descriptor ends in the library's enumerator for the operation.
    descriptor = site.field("opaque")
    if not isinstance(descriptor, bytes) or descriptor[-4:] not in (b"\0\0\0\0", b"\1\0\0\0"):
        raise site.refuse("has a backend_config that is not this target's descriptor")
    return bool(descriptor[-4])


def multiply(site: Site) -> list[ir.Value]:
    _expect(site, 4, 1)
    on_cpu = site.call.target.startswith("cpu_")
    data, rows, columns = _entries(site, is_csr="_csr_" in site.call.target, pointers_first=on_cpu)
    dense, result = site.call.operands[3], site.call.result_types[0]
    if not 1 <= dense.type.rank == result.rank <= 2 or data.type.element_type != dense.type.element_type:
        raise site.refuse(f"cannot multiply values of {data.type} and {dense.type} to {result}")
    transposed = not on_cpu and _is_transposed(site)
    factors = _rows_at(dense, rows if transposed else columns)
    if transposed:
        # A gather clamps, so padding must be sent out of range by hand.
        count = hlo.convert(hlo.size_value(hlo.size(dense, 0)), rows.type.element_type)
        rows = where(Array(rows) < count, columns, -1)
    shape = [site.result_shape(0)[0], *hlo.shape(dense)[1:]]
    return site.replacement_with_scratch([_added_at(shape, [rows], hlo.spread(data, factors) * factors)])


def to_dense(site: Site) -> list[ir.Value]:
    _expect(site, 3, 1)
    data, rows, columns = _entries(site, is_csr="_csr_" in site.call.target)
    if site.call.result_types[0].rank != 2:
        raise site.refuse(f"has {site.call.result_types[0]} as its result, which is not a matrix")
    return site.replacement_with_scratch([_added_at(site.result_shape(0), [rows, columns], data)])


def from_dense(site: Site) -> list[ir.Value]:
    _expect(site, 1, 3)
    site.expect_row_major()
    (matrix,), (values, indices) = site.call.operands, site.call.result_types[:2]
    if (matrix.type.rank, values.rank) != (2, 1) or not (matrix.type.has_static_shape and values.has_static_shape):
        raise site.refuse("needs a matrix and a number of entries that are static")
    m, n = matrix.type.shape
    is_entry = hlo.compare("NE", matrix, 0)
    ones = hlo.convert(is_entry, "i32")
    places = where(hlo.reshape(is_entry, [m * n]), _running_sum(hlo.reshape(ones, [m * n])), 0) - 1
    data, rows, columns = (
        _added_at(values.shape, [places], hlo.reshape(source, [m * n]))
        for source in (matrix, *(hlo.iota([m, n], axis, indices.element_type) for axis in (0, 1)))
    )
    if "_coo_" in site.call.target:
        return site.replacement_with_scratch([data, rows, columns])
    ends = _running_sum(hlo.reduce(ones, [1])).minimum(values.shape[0])
    pointers = hlo.pad(ends, 0, low=[1]).to(indices.element_type)
    return site.replacement_with_scratch([data, columns, pointers])


def solve(site: Site) -> list[ir.Value]:
    """By a dense QR factorization, in memory that is quadratic in the number of unknowns."""
    site.expect(4, 1)
    data, rows, columns = _entries(site, is_csr=True)
    b = site.call.operands[3]
    n = site.call.operands[2].type.shape[0] - 1
    if n < 0 or b.type != hlo.tensor_type([n], data.type.element_type):
        raise site.refuse(f"has {b.type} as the right-hand side of {n} equations")
    perform = linalg.performer(site)
    factored = perform(Operation("geqrf", {"a": _added_at([n, n], [rows, columns], data)}))
    operands = {"a": factored["a"], "tau": factored["tau"], "c": hlo.reshape(b, [n, 1])}
    rotated = perform(Operation("ormqr", operands, {"left": True, "transpose": True}))["c"]
    options = {"left": True, "lower": False, "transpose": "N", "unit_diagonal": False}
    x = perform(Operation("trsm", {"a": factored["a"], "b": rotated}, options))["x"]
    return site.replacement([hlo.reshape(x, [n])])

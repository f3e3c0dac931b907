"""The builder of StableHLO: constants of every type, and arithmetic on tensors and on sizes."""

import numpy as np
import pytest

from irkit import dtypes, hlo, mlir
from irkit.mlir import ir

from harness import assert_close, on_xla


@pytest.fixture
def module():
    with mlir.new_context(), ir.Location.unknown():
        made = ir.Module.create()
        with ir.InsertionPoint(made.body):
            yield made


@pytest.mark.parametrize("dtype", dtypes.DTYPES, ids=lambda dtype: dtype.mlir)
def test_a_constant_reads_as_it_was_written(module, dtype):
    numbers = {"unsigned": [0, 1, 2, 3], "signed": [0, 1, -2, -1], "complex": [1 - 2j, 0.5j]}.get(
        dtype.kind, [4, 1, 0.5]
    )
    numbers = [True, False] if dtype.kind == "bool" else numbers
    for shape in ((), (1,), (0, 2), (18, 2), (37,), (40, 500)):
        values = np.resize(numbers, shape).astype(dtype.numpy)
        read = hlo.constant_value(hlo.constant(values, dtype.mlir))
        assert (read.dtype, read.shape, read.tobytes()) == (values.dtype, shape, values.tobytes())
        assert hlo.splat(hlo.constant(values, dtype.mlir)) == (values.item() if values.size == 1 else None)
    huge = hlo.full([1 << 20] * 2, 1, dtype.mlir)
    assert hlo.splat(huge) == 1
    assert hlo.splat(hlo.constant(hlo.constant_value(huge), dtype.mlir)) == 1


def test_sizes_fold_while_they_are_known(module):
    x = ir.Operation.create("test.source", [ir.Type.parse("tensor<?x3xf32>")]).result
    n, three = hlo.shape(x)
    assert hlo.minimum(2 * three - 1, hlo.product([three, three])) == 5
    assert str(hlo.pad(x, 0, high=[hlo.maximum(n - 1, 0), three]).type) == "tensor<?x6xf32>"
    assert hlo.elements(hlo.shape_value([n, three])) == [n, 3]
    with pytest.raises(TypeError, match="use where"):
        bool(n > 1)


def test_a_loop_of_slices_and_sums(module):
    def step(i, total, rows):
        row = hlo.take(x, 0, i)
        row = hlo.where(row > 0, row, -2 * row) / hlo.reduce(row * row, [0])
        return [total + row, hlo.put(rows, 2 - i, total)]

    matrix, vector = (hlo.tensor_type(shape, "f32") for shape in ([3, 4], [4]))
    main = mlir.func.FuncOp("main", ([matrix], [vector, matrix]))
    with ir.InsertionPoint(main.add_entry_block()):
        (x,) = main.arguments
        mlir.func.ReturnOp(hlo.loop(3, [hlo.full([4], 0, "f32"), x], step))
    given = np.arange(-5, 7, dtype=np.float32).reshape(3, 4)
    totals = np.cumsum(np.where(given > 0, given, -2 * given) / (given * given).sum(1, keepdims=True), 0)
    assert_close(on_xla(module, given), [totals[2], np.stack([totals[1], totals[0], 0 * totals[0]])])

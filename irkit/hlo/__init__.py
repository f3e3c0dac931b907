"""Builds StableHLO at the current insertion point, for static and symbolic shapes alike.

An `Array` is an `ir.Value` with Python's operators. A size is an `int` where it is known, and otherwise an `Array` of
type `tensor<i32>`, so arithmetic on sizes is written the same way for both.
"""

from irkit.hlo.array import Array, where
from irkit.hlo.constants import constant, constant_value, dense, splat
from irkit.hlo.memory import may_share_memory
from irkit.hlo.movement import concatenate, index, leading, pad, put, section, spread, stack, take
from irkit.hlo.ops import (
    bitcast,
    broadcast,
    cast,
    compare,
    convert,
    full,
    full_like,
    iota,
    reshape,
    shape_value,
    size_value,
    transpose,
)  # fmt: skip
from irkit.hlo.regions import loop, reduce, region
from irkit.hlo.scalar_map import map_formula
from irkit.hlo.sizes import Size, elements, has_dynamic_shapes, maximum, minimum, product, shape, size
from irkit.hlo.types import Element, compatible, dtype, element, element_type, is_static, tensor_type

__all__ = [
    "Array", "Element", "Size", "bitcast", "broadcast", "cast", "compare", "compatible", "concatenate", "constant",
    "constant_value", "convert", "dense", "dtype", "element", "element_type", "elements", "full", "full_like",
    "has_dynamic_shapes", "index", "iota", "is_static", "leading", "loop", "map_formula", "maximum", "may_share_memory",
    "minimum", "pad", "product", "put", "reduce", "region", "reshape", "section", "shape", "shape_value", "size",
    "size_value", "splat", "spread", "stack", "take", "tensor_type", "transpose", "where",
]  # fmt: skip

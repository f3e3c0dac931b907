"""Moves narrow elements between their packed form in memory and one `i32` each, touching only whole words."""

from __future__ import annotations

from irkit import hlo
from irkit.iree_ops import tensors
from irkit.iree_ops.functions import ceil_div, minimum, product
from irkit.iree_ops.scalars import Index, Scalar, const, lift
from irkit.iree_ops.tensors import reinterpret
from irkit.mlir import ir


def _width(element: ir.Type) -> int:
    """A predicate takes a byte."""
    return 8 if element.width == 1 else int(element.width)


def _fills_words(size: Index, word: int) -> bool:
    return word == 8 or (isinstance(size, int) and size % (word // 8) == 0)


def unpack(stored: ir.Value, word: int) -> ir.Value:
    """The bits of each element, as an `i32`. Memory is read `word` bits at a time."""
    shape, width = tensors.dims(stored), _width(stored.type.element_type)
    if 0 in stored.type.shape:
        return tensors.empty(shape, "i32")
    if width >= word:
        return hlo.convert(hlo.bitcast(reinterpret(stored, shape, f"i{width}"), f"ui{width}"), "i32")
    count, per_word = product(shape), word // width
    size, words = ceil_div(count * width, 8), ceil_div(count, per_word)
    if not _fills_words(size, word):
        # A copy moves single bytes, which a shader cannot: it would find the last ones out of bounds.
        padded_size, zero = words * (word // 8), tensors.index_value(0)
        padded = tensors.empty([padded_size], "i8")
        source, sizes = reinterpret(stored, [size], "i8"), tensors.dynamic([size])
        stored = tensors.flow("update", padded.type, [padded], tensors.dynamic([padded_size]), [zero], [source], sizes)
    memory = reinterpret(stored, [words], f"i{word}")

    def field(position: list[Index]) -> list[ir.Value]:
        i = lift(position[0])
        bits = Scalar(tensors.extract(memory, [i // per_word]), f"ui{word}").astype("ui32")
        return [((bits >> (i % per_word * width).astype("ui32")) & (2**width - 1)).value]

    return tensors.reshape(tensors.generate([count], [hlo.element_type("i32")], field)[0], shape)


def pack(bits: ir.Value, element: ir.Type, word: int) -> ir.Value:
    """The inverse of `unpack`. The bits above the element's are zero."""
    shape, width = tensors.dims(bits), _width(element)
    if 0 in bits.type.shape:
        return hlo.bitcast(tensors.empty(shape, *tensors.plane_types(element)), element)
    if width >= word:
        return reinterpret(hlo.convert(bits, f"i{width}"), shape, element)
    count, per_word = product(shape), word // width
    size, words = ceil_div(count * width, 8), ceil_div(count, per_word)
    flat = tensors.reshape(tensors.signless(bits), [count])

    def fields(position: list[Index]) -> list[ir.Value]:
        total = const(0, "ui32")
        for j in range(per_word):
            i = lift(position[0]) * per_word + j
            value = Scalar(tensors.extract(flat, [minimum(i, count - 1)]), "ui32") * (i < count).astype("ui32")
            total = total | (value << (j * width))
        return [total.astype(f"ui{word}").value]

    (memory,) = tensors.generate([words], [hlo.element_type(f"i{word}")], fields)
    if not _fills_words(size, word):
        padded_size, sizes = words * (word // 8), tensors.dynamic([size])
        padded, result = reinterpret(memory, [padded_size], "i8"), tensors.tensor_type([size], "i8")
        start, length = [tensors.index_value(0)], [tensors.index_value(size)]
        memory = tensors.flow("slice", result, [padded], tensors.dynamic([padded_size]), start, length, sizes)
    return reinterpret(memory, shape, element)

"""Reads FlatBuffers, in which JAX stores an export and old jaxlibs described an FFT."""

from __future__ import annotations

import struct
from typing import Any


class Table:
    """The root table of a FlatBuffer. Raises `struct.error` or `ValueError` where the buffer is damaged."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._start = self._read("<I", 0)
        self._vtable = self._start - self._read("<i", self._start)

    def _read(self, layout: str, at: int) -> Any:
        if at < 0:
            raise ValueError
        return struct.unpack_from(layout, self._data, at)[0]

    def field(self, index: int) -> int:
        """Where a field is stored; -1 if it is absent."""
        entry = 4 + 2 * index
        offset = self._read("<H", self._vtable + entry) if entry < self._read("<H", self._vtable) else 0
        return self._start + offset if offset else -1

    def scalar(self, index: int, layout: str) -> Any:
        return self._read(layout, at) if (at := self.field(index)) >= 0 else 0

    def scalars(self, index: int, layout: str) -> list[Any]:
        return [self._read(layout, at) for at in self.elements(self.field(index), struct.calcsize(layout))]

    def elements(self, reference: int, width: int = 4) -> range:
        """Where the elements are of the vector that `reference` points to."""
        start = reference + self._read("<I", reference) + 4
        end = start + width * self._read("<I", start - 4)
        if end > len(self._data):
            raise ValueError
        return range(start, end, width)

    def vector(self, reference: int) -> bytes:
        span = self.elements(reference, 1)
        return self._data[span.start : span.stop]

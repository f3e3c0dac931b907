"""Takes the module out of the bytes of `jax.export.Exported.serialize()`, without importing JAX.

They are a FlatBuffer, whose schema only ever gains fields at its end.
"""

from __future__ import annotations

import struct

from irkit.errors import IrkitError
from irkit.mlir import BYTECODE_MAGIC
from irkit.source import Source

# The places of fields in JAX's table `Exported`. The device count moved to a wider field in late 2025.
_SHORT_DEVICE_COUNT, _PLATFORMS, _MODULE, _DEVICE_COUNT = 6, 9, 13, 18


def unpack(source: Source) -> Source | None:
    """The portable artifact in a serialized `Exported`; None for anything else."""
    data = source.data
    # The buffer opens with the small offset of its root table; no MLIR text starts with those bytes.
    if len(data) < 8 or data[1:4] != b"\0\0\0":
        return None
    try:
        table = _Table(data)
        module = table.vector(table.field(_MODULE))
        if not module.startswith(BYTECODE_MAGIC):
            raise ValueError
        platforms = tuple(table.vector(at).decode() for at in table.elements(table.field(_PLATFORMS)))
        devices = max(table.scalar(_SHORT_DEVICE_COUNT, "<h"), table.scalar(_DEVICE_COUNT, "<I"))
    except (struct.error, ValueError):
        raise IrkitError("the input is neither MLIR nor a whole serialized jax.export.Exported") from None
    return Source(source.name, module, platforms, devices)


class _Table:
    """The root table of a FlatBuffer. Raises `struct.error` or `ValueError` where the buffer is damaged."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._start = self._read("<I", 0)
        self._vtable = self._start - self._read("<i", self._start)

    def _read(self, layout: str, at: int) -> int:
        if at < 0:
            raise ValueError
        return int(struct.unpack_from(layout, self._data, at)[0])

    def field(self, index: int) -> int:
        """Where a field is stored; -1 if it is absent."""
        entry = 4 + 2 * index
        offset = self._read("<H", self._vtable + entry) if entry < self._read("<H", self._vtable) else 0
        return self._start + offset if offset else -1

    def scalar(self, index: int, layout: str) -> int:
        return self._read(layout, at) if (at := self.field(index)) >= 0 else 0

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

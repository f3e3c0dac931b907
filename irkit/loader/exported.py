"""Takes the module out of the bytes of `jax.export.Exported.serialize()`, without importing JAX.

They are a FlatBuffer, whose schema only ever gains fields at its end.
"""

from __future__ import annotations

import struct

from irkit.errors import IrkitError
from irkit.mlir import BYTECODE_MAGIC
from irkit.source import Source, mask

# The places of fields in JAX's table `Exported`. The device count moved to a wider field in late 2025.
_SHORT_DEVICE_COUNT, _PLATFORMS, _MODULE, _KEPT, _DEVICE_COUNT = 6, 9, 13, 15, 18
# The arguments' types, or in later exports their indices in a table of types.
_ARGUMENTS = (3, 22)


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
        kept = {table.read("<H", at) for at in table.elements(table.field(_KEPT), 2)}
        count = max(len(table.elements(table.field(index))) for index in _ARGUMENTS)
    except (struct.error, ValueError):
        raise IrkitError("the input is neither MLIR nor a whole serialized jax.export.Exported") from None
    return Source(source.name, module, platforms, devices, used=mask(kept, count))


class _Table:
    """The root table of a FlatBuffer. Raises `struct.error` or `ValueError` where the buffer is damaged."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._start = self.read("<I", 0)
        self._vtable = self._start - self.read("<i", self._start)

    def read(self, layout: str, at: int) -> int:
        if at < 0:
            raise ValueError
        return int(struct.unpack_from(layout, self._data, at)[0])

    def field(self, index: int) -> int:
        """Where a field is stored; -1 if it is absent."""
        entry = 4 + 2 * index
        offset = self.read("<H", self._vtable + entry) if entry < self.read("<H", self._vtable) else 0
        return self._start + offset if offset else -1

    def scalar(self, index: int, layout: str) -> int:
        return self.read(layout, at) if (at := self.field(index)) >= 0 else 0

    def elements(self, reference: int, width: int = 4) -> range:
        """Where the elements are of the vector that `reference` points to; nowhere if it is absent."""
        if reference < 0:
            return range(0)
        start = reference + self.read("<I", reference) + 4
        end = start + width * self.read("<I", start - 4)
        if end > len(self._data):
            raise ValueError
        return range(start, end, width)

    def vector(self, reference: int) -> bytes:
        span = self.elements(reference, 1)
        return self._data[span.start : span.stop]

"""Takes the module out of the bytes of `jax.export.Exported.serialize()`, without importing JAX.

They are a FlatBuffer, whose schema only ever gains fields at its end.
"""

from __future__ import annotations

import struct

from irkit.errors import IrkitError
from irkit.flatbuffer import Table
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
        table = Table(data)
        module = table.vector(table.field(_MODULE))
        if not module.startswith(BYTECODE_MAGIC):
            raise ValueError
        platforms = tuple(table.vector(at).decode() for at in table.elements(table.field(_PLATFORMS)))
        devices = max(table.scalar(_SHORT_DEVICE_COUNT, "<h"), table.scalar(_DEVICE_COUNT, "<I"))
    except (struct.error, ValueError):
        raise IrkitError("the input is neither MLIR nor a whole serialized jax.export.Exported") from None
    return Source(source.name, module, platforms, devices)

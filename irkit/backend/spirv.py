"""Mends the version of the shaders in an artifact.

For a target of SPIR-V 1.4 or later, IREE lists buffers in each entry point's interface, as those versions require.
It then writes the lowest version that has the shader's ops, and before 1.4 such an interface is invalid.
"""

from __future__ import annotations

import io
import re
import struct
import zipfile
import zlib

_OLD_HEADER = re.compile(rb"\x03\x02\x23\x07\x00[\x00-\x03]\x01\x00(?=..\x16\x00)", re.DOTALL)
"""The magic number and a version up to 1.3, before MLIR's number as the generator."""
_HEADER = struct.pack("<2I", 0x07230203, 0x00010400)


def raise_version(vmfb: bytes) -> bytes:
    """In place, since the module refers to its ZIP members by their offsets."""
    data = bytearray(vmfb)
    with zipfile.ZipFile(io.BytesIO(vmfb)) as archive:
        entry = archive.start_dir
        for member in archive.infolist():
            if member.filename.endswith("_vulkan_spirv_fb.fb"):
                start = member.header_offset + 30 + sum(struct.unpack_from("<2H", data, member.header_offset + 26))
                place = slice(start, start + member.file_size)
                data[place] = mended = _OLD_HEADER.sub(_HEADER, vmfb[place])
                for checksum in (member.header_offset + 14, entry + 16):
                    struct.pack_into("<I", data, checksum, zlib.crc32(mended))
            entry += 46 + sum(struct.unpack_from("<3H", data, entry + 28))
    return bytes(data)

"""The shortest way from Python into IREE's VM, for a synchronous call with static shapes and no donation.

A small program runs in two microseconds, and a Python loop over its arguments and results would add as much again.
So each function gets straight-line code of its own, as a dataclass gets its `__init__`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any

from irkit.runtime.bindings import FAILURES, rt
from irkit.runtime.buffer import Buffer
from irkit.runtime.device import Device
from irkit.runtime.elements import ArrayType

Shortcut = Callable[[Sequence[Any]], list[Buffer] | None]
"""Returns None, having done nothing, unless its arguments are plain buffers of the right types."""


def decline(arguments: Sequence[Any]) -> None:
    return None


def build(
    arguments: Sequence[ArrayType | None],
    results: Sequence[ArrayType | None],
    device: Device,
    lock: AbstractContextManager[object],
    invoke: Callable[[Any, Any], None],
    failure: Callable[[Exception], BaseException],
) -> Shortcut:
    names: dict[str, Any] = {
        **{f"argument_type{i}": type_ for i, type_ in enumerate(arguments)},
        **{f"result_type{i}": type_ for i, type_ in enumerate(results)},
        "Buffer": Buffer,
        "List": rt.VmVariantList,
        "FAILURES": FAILURES,
        "new": object.__new__,
        "device": device,
        "lock": lock,
        "invoke": invoke,
        "failure": failure,
    }
    exec(_code(len(arguments), len(results)), names)
    # Left in its own globals, the function would keep the program loaded until a garbage collection.
    return names.pop("shortcut")


@functools.lru_cache(maxsize=256)
def _code(argument_count: int, result_count: int) -> CodeType:
    arguments, results = range(argument_count), range(result_count)
    lines = [
        "def shortcut(arguments):",
        "    try:",
        f"        [{', '.join(f'a{i}' for i in arguments)}] = arguments",
        *(f"        if a{i}._plain is not argument_type{i} or a{i}.device is not device: return" for i in arguments),
        "    except (ValueError, AttributeError):",
        "        return",
        f"    inputs, outputs = List({argument_count}), List({result_count})",
        *(f"    inputs.push_ref(a{i}._reference)" for i in arguments),
        "    with lock:",
        "        try:",
        "            invoke(inputs, outputs)",
        "        except FAILURES as error:",
        "            raise failure(error) from None",
    ]
    for i in results:
        lines += [
            f"    r{i} = new(Buffer)",
            f"    r{i}._reference = outputs.get_as_ref({i})",
            f"    r{i}._type = r{i}._plain = result_type{i}",
            f"    r{i}.device = device",
        ]
    lines.append(f"    return [{', '.join(f'r{i}' for i in results)}]")
    return compile("\n".join(lines), "<irkit call>", "exec")

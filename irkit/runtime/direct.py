"""The shortest way from Python into IREE's VM, for a synchronous call with static shapes.

A small program runs in two microseconds, and a Python loop over its arguments and results would add as much again.
So each function gets straight-line code of its own, as a dataclass gets its `__init__`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any

from irkit.iree_runtime import rt
from irkit.runtime.buffer import Buffer
from irkit.runtime.device import Device
from irkit.runtime.elements import ArrayType
from irkit.runtime.sharing import find_exclusive

Shortcut = Callable[[Sequence[Any]], list[Buffer] | None]
"""Returns None, having done nothing, unless its arguments are buffers of the right types: exclusive ones where
they are donated, and otherwise plain ones."""


def decline(arguments: Sequence[Any]) -> None:
    return None


def build(
    arguments: Sequence[ArrayType | None],
    results: Sequence[ArrayType | None],
    device: Device,
    invoke: Callable[[Any, Any, Any], None],
    function: Any,
    donated: tuple[int, ...],
    fate: str,
) -> Shortcut:
    """`donated` holds the indices of those arguments, which get the `fate`."""
    names: dict[str, Any] = {
        **{f"argument_type{i}": type_ for i, type_ in enumerate(arguments)},
        **{f"result_type{i}": type_ for i, type_ in enumerate(results)},
        "Buffer": Buffer,
        "List": rt.VmVariantList,
        "new": object.__new__,
        "device": device,
        "invoke": invoke,
        "function": function,
        "fate": fate,
        "find_exclusive": find_exclusive,
    }
    exec(_code(len(arguments), len(results), donated), names)
    # Left in its own globals, the function would keep the program loaded until a garbage collection.
    return names.pop("shortcut")


@functools.lru_cache(maxsize=256)
def _code(argument_count: int, result_count: int, donated: tuple[int, ...]) -> CodeType:
    arguments, results = range(argument_count), range(result_count)
    kept = [i for i in arguments if i not in donated]

    def listed(letter: str, indices: Iterable[int]) -> str:
        return f"[{', '.join(f'{letter}{i}' for i in indices)}]"

    lines = [
        "def shortcut(arguments):",
        "    try:",
        f"        {listed('a', arguments)} = arguments",
        *(f"        if a{i}.device is not device or a{i}._plain is not argument_type{i}: return" for i in kept),
        *(f"        if a{i}.device is not device or a{i}._type is not argument_type{i}: return" for i in donated),
        *(f"        if not a{i}._may_be_overwritten(): return" for i in donated),
        "    except (ValueError, AttributeError):",
        "        return",
        f"    if len(set(map(id, {listed('a', donated)}))) < {len(donated)}: return" if len(donated) > 1 else "",
        f"    inputs, outputs = List({argument_count}), List({result_count})",
        *(f"    inputs.push_ref(a{i}._reference)" for i in arguments),
        *(f"    a{i}._end(fate)" for i in donated),
        "    invoke(function, inputs, outputs)",
    ]
    for i in results:
        lines += [
            f"    r{i} = new(Buffer)",
            f"    r{i}._reference = outputs.get_as_ref({i})",
            f"    r{i}._type = r{i}._plain = result_type{i}",
            f"    r{i}.device = device",
        ]
    if donated:
        lines.append(f"    find_exclusive({listed('r', results)}, {listed('a', kept)})")
    lines.append(f"    return {listed('r', results)}")
    return compile("\n".join(lines), "<irkit call>", "exec")

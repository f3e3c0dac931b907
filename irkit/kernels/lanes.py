"""Rearranges the lanes of a kernel's vectors."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.kernels.builder import Index, Lanes, Scalar


def at(start: Index, count: int) -> Index | Lanes:
    """The index of `count` consecutive elements."""
    return start if count == 1 else Lanes(start, count)


def reverse(x: Scalar) -> Scalar:
    return x if x.lanes == 1 else x.shuffle(range(x.lanes - 1, -1, -1))


def concatenate(vectors: Sequence[Scalar]) -> Scalar:
    if len(vectors) == 1:
        return vectors[0]
    half = 1 << ((len(vectors) - 1).bit_length() - 1)
    first, second = concatenate(vectors[:half]), concatenate(vectors[half:])
    total = first.lanes + second.lanes
    if second.lanes < first.lanes:
        # A shuffle of unequal vectors would be lowered one element at a time.
        second = second.shuffle([i % second.lanes for i in range(first.lanes)])
    return first.shuffle(range(total), second)


def interleave(vectors: Sequence[Scalar], run: int = 1) -> Scalar:
    """One vector that takes `run` lanes from each of these in turn."""
    count = vectors[0].lanes
    turns = ((which, start) for start in range(0, count, run) for which in range(len(vectors)))
    return concatenate(vectors).shuffle([which * count + start + i for which, start in turns for i in range(run)])

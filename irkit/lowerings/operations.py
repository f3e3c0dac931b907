"""The neutral operations of linear algebra, which the vendors' calls decode to.

They follow LAPACK, with logical indexing and any leading batch axes. A signature such as `T m n` gives the
element type (`T`, its real part `R`, its complex form `C`, or `i32`) and the axes that follow the batch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from irkit import hlo
from irkit.hlo import Array, Size
from irkit.mlir import ir

Results: TypeAlias = "dict[str, ir.Value]"


class Signature(NamedTuple):
    summary: str
    operands: Mapping[str, str]
    results: Mapping[str, str]


_SQUARE, _MATRIX, _INFO = {"a": "T n n"}, {"a": "T m n"}, {"info": "i32"}
_BANDS = {"dl": "T n", "d": "T n", "du": "T n"}

SIGNATURES = {
    "potrf": Signature("Cholesky factorization", _SQUARE, {"factor": "T n n", **_INFO}),
    "trsm": Signature("triangular solve", {"a": "T side side", "b": "T m n"}, {"x": "T m n"}),
    "getrf": Signature("LU factorization", _MATRIX, {"lu": "T m n", "pivots": "i32 k", **_INFO}),
    "pivots_to_permutation": Signature("row swaps to a permutation", {"pivots": "i32 r"}, {"permutation": "i32 m"}),
    "geqrf": Signature("QR factorization", _MATRIX, {"a": "T m n", "tau": "T k"}),
    "geqp3": Signature("pivoted QR", {**_MATRIX, "jpvt": "i32 n"}, {"a": "T m n", "jpvt": "i32 n", "tau": "T k"}),
    "orgqr": Signature("Q from its reflectors", {**_MATRIX, "tau": "T r"}, {"q": "T m n"}),
    "ormqr": Signature("matmul with Q", {"a": "T side p", "tau": "T r", "c": "T m n"}, {"c": "T m n"}),
    "syevd": Signature("Hermitian eigenproblem", _SQUARE, {"v": "T n n", "w": "R n", **_INFO}),
    "gesdd": Signature("SVD", _MATRIX, {"s": "R k", "u": "T m columns", "vt": "T rows n", **_INFO}),
    "geev": Signature("general eigenproblem", _SQUARE, {"w": "C n", "vl": "C n n", "vr": "C n n", **_INFO}),
    "gees": Signature("Schur form", _SQUARE, {"t": "T n n", "z": "T n n", "w": "C n", **_INFO}),
    "gehrd": Signature("Hessenberg form", _SQUARE, {"a": "T n n", "tau": "T n-1"}),
    "sytrd": Signature("tridiagonal form", _SQUARE, {"a": "T n n", "d": "R n", "e": "R n-1", "tau": "T n-1"}),
    "gtsv": Signature("tridiagonal solve", {**_BANDS, "b": "T n r"}, {**_BANDS, "x": "T n r", **_INFO}),
    "gtsv_perturbed": Signature("tridiagonal solve, singular or not", {**_BANDS, "b": "T n r"}, {"x": "T n r"}),
    "cholesky_update": Signature("rank-one update of a factor", {"r": "T n n", "w": "T n"}, {"r": "T n n"}),
}

# The results that are computed only if an option says so.
OPTIONAL = {
    "syevd": {"v": "vectors"},
    "gesdd": {"u": "vectors", "vt": "vectors"},
    "geev": {"vl": "left", "vr": "right"},
    "gees": {"z": "vectors"},
}

_DERIVED: dict[str, Callable[[Operation], Size]] = {
    "k": lambda o: hlo.minimum(o.size("m"), o.size("n")),
    "n-1": lambda o: hlo.maximum(o.size("n") - 1, 0),
    "side": lambda o: o.size("m" if o.options["left"] else "n"),
    "columns": lambda o: o.size("m" if o.options["full"] else "k"),
    "rows": lambda o: o.size("n" if o.options["full"] else "k"),
    "batch": lambda o: hlo.product(o.batch),
    "lda": lambda o: hlo.maximum(o.size("n"), 1),
}


@dataclass(frozen=True)
class Operation:
    """An operation applied to values."""

    name: str
    operands: Mapping[str, ir.Value]
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of its kernel."""
    unused: frozenset[str] = frozenset()
    """Results that nothing reads."""
    sizes: Mapping[str, Size] = field(default_factory=dict)
    """Sizes that the operands do not show."""

    @property
    def signature(self) -> Signature:
        return SIGNATURES[self.name]

    @property
    def first(self) -> ir.Value:
        return self.operands[next(iter(self.signature.operands))]

    @property
    def batch_rank(self) -> int:
        return int(self.first.type.rank) - len(next(iter(self.signature.operands.values())).split()[1:])

    @property
    def batch(self) -> list[Size]:
        return [hlo.size(self.first, axis) for axis in range(self.batch_rank)]

    def size(self, name: str) -> Size:
        if name in self.sizes:
            return self.sizes[name]
        if name in _DERIVED:
            return _DERIVED[name](self)
        places = [
            (self.operands[role], self.batch_rank + axis)
            for role, signature in self.signature.operands.items()
            for axis, label in enumerate(signature.split()[1:])
            if label == name
        ]
        return hlo.size(*min(places, key=lambda place: place[0].type.is_dynamic_dim(place[1])))

    @property
    def arrays(self) -> list[Array]:
        return list(map(Array, self.operands.values()))

    def element(self, letter: str) -> ir.Type:
        own = self.first.type.element_type
        real = own.element_type if isinstance(own, ir.ComplexType) else own
        if letter == "C":
            return ir.ComplexType.get(real)
        return {"T": own, "R": real}.get(letter) or hlo.element_type(letter)

    def shape(self, signature: str) -> list[Size]:
        return [*self.batch, *map(self.size, signature.split()[1:])]

    def type(self, signature: str) -> ir.Type:
        return hlo.tensor_type(self.shape(signature), self.element(signature.split()[0]))

    def computes(self, result: str) -> bool:
        option = OPTIONAL.get(self.name, {}).get(result)
        return option is None or bool(self.options[option])

    def with_options(self, **options: Any) -> Operation:
        return replace(self, options={**self.options, **options})

    def with_operands(self, **operands: ir.Value) -> Operation:
        return replace(self, operands={**self.operands, **operands})

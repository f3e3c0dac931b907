"""What mypy takes `irkit.mlir.ir` for: the core classes of the bindings, and the ways from one to another.

jaxlib's own stubs differ between the supported releases, and omit the implicit downcasts by which a value's type has a
`shape` and an op has an `lhs`. What is not named here is `Any`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

def __getattr__(name: str) -> Any: ...

class _Open:
    def __init__(self, *arguments: Any) -> None: ...
    def __getattr__(self, name: str) -> Any: ...

class Type(_Open):
    @staticmethod
    def parse(text: str, context: Any = None) -> Type: ...

class Value(_Open):
    type: Any
    def replace_all_uses_with(self, other: Value) -> None: ...

class OpResult(Value):
    owner: OpView

class BlockArgument(Value):
    owner: Block

class OpResultList(list[Value]):
    owner: OpView
    types: list[Any]

class Operation(_Open):
    name: str
    location: Any
    operation: Operation
    opview: OpView
    operands: list[Value]
    result: Value
    results: OpResultList
    regions: list[Region]
    @staticmethod
    def create(
        name: str, results: Sequence[Type] = ..., operands: Sequence[Value] | None = ..., *rest: Any, **named: Any
    ) -> OpView: ...
    @staticmethod
    def parse(text: str, **named: Any) -> OpView: ...

class OpView(Operation): ...

class Region(_Open):
    def __iter__(self) -> Iterator[Block]: ...

class Block(_Open):
    arguments: list[Value]
    operations: list[OpView]
    def __iter__(self) -> Iterator[OpView]: ...

class Module(_Open):
    body: Block
    operation: Operation
    @staticmethod
    def create(location: Any = None) -> Module: ...
    @staticmethod
    def parse(source: str | bytes, context: Any = None) -> Module: ...

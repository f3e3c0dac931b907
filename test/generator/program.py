"""A program as plain data. Each name is defined once, and a block sees the names around it."""

import ast
from typing import NamedTuple


class Input(NamedTuple):
    name: str
    shape: tuple
    """Of integers and the names of symbolic sizes."""
    dtype: str
    kind: str = "argument"
    """Or "donated", or "constant" for an array that the function closes over."""


class Step(NamedTuple):
    results: tuple
    op: str
    operands: tuple
    options: dict
    bodies: tuple = ()
    """A step with bodies has as many results as operands, and so many parameters and results has each body."""


class Block(NamedTuple):
    parameters: tuple
    steps: tuple
    results: tuple


class Program(NamedTuple):
    inputs: tuple
    main: Block
    sizes: tuple = ({}, {})
    """The symbolic sizes of each set of arguments. Calls take turns among the sets."""
    x64: bool = False

    @property
    def arguments(self):
        return [x for x in self.inputs if x.kind != "constant"]


def walk(block):
    for step in block.steps:
        yield step
        for body in step.bodies:
            yield from walk(body)


def to_text(program):
    """A Python literal with a line for each step: results, op, operands, options, bodies."""

    def block(of, indent):
        steps = "".join(f"{indent}    {step(each, indent + '    ')},\n" for each in of.steps)
        return f"({of.parameters}, [\n{steps}{indent}], {of.results})"

    def step(of, indent):
        return f"({', '.join(map(repr, of[:4]))}, [{', '.join(block(body, indent) for body in of.bodies)}])"

    inputs = "".join(f"    {tuple(x)},\n" for x in program.inputs)
    settings = f"'sizes': {program.sizes}, 'x64': {program.x64}"
    return f"{{{settings}, 'inputs': [\n{inputs}], 'main': {block(program.main, '')}}}"


def from_text(text):
    def block(parameters, steps, results):
        return Block(parameters, tuple(Step(*x[:4], tuple(block(*body) for body in x[4])) for x in steps), results)

    fields = ast.literal_eval(text)
    return Program(tuple(Input(*x) for x in fields["inputs"]), block(*fields["main"]), fields["sizes"], fields["x64"])

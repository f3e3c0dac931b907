"""From a failing program to a small one that fails in the same way."""

from generator.control import OPS
from generator.program import Block, to_text, walk


def shrink(program, fails, tries):
    """Takes each simplification that still `fails`, until none does or the tries run out."""
    seen, place, progress = {to_text(program)}, 0, False
    while len(seen) <= tries:
        candidates = list(_simpler(program))
        if place >= len(candidates):
            if not progress:
                break
            place, progress = 0, False
            continue
        candidate = _pruned(candidates[place])
        if (text := to_text(candidate)) not in seen:
            seen.add(text)
            if fails(candidate):
                program, progress = candidate, True
                continue
        place += 1
    return program


def _simpler(program):
    """The boldest come first."""
    main = program.main
    for results in [
        *((name,) for name in main.results),
        *(_without(main.results, n) for n in range(len(main.results))),
    ]:
        if results:
            yield program._replace(main=main._replace(results=results))
    for edits in (_removals, _simplifications):
        for block in _edited(main, edits):
            yield program._replace(main=block)
    for shape in dict.fromkeys(x.shape for x in program.inputs):
        for axis, size in enumerate(shape):
            for new in (2, size // 2) if isinstance(size, int) and size > 2 else ():
                inputs = (
                    x._replace(shape=_without(shape, axis, new)) if x.shape == shape else x for x in program.inputs
                )
                yield program._replace(inputs=tuple(inputs))
    for place, sizes in enumerate(program.sizes):
        for name in sizes:
            for new in {min(2, sizes[name]), (sizes[name] + 1) // 2}:
                yield program._replace(sizes=_without(program.sizes, place, sizes | {name: new}))
    for dtype in sorted({x.dtype for x in program.inputs}):
        inputs = (x._replace(dtype="float32") if x.dtype == dtype else x for x in program.inputs)
        yield program._replace(inputs=tuple(inputs))
    for place, x in enumerate(program.inputs):
        for new in (x._replace(kind="argument"), x._replace(shape=x.shape[1:])):
            yield program._replace(inputs=_without(program.inputs, place, new))
    dtypes = [x.dtype for x in program.inputs] + [step.options.get("dtype", "") for step in walk(main)]
    if not any(name.endswith(("int64", "float64", "128")) for name in dtypes):
        yield program._replace(x64=False)


def _without(items, place, *instead):
    return (*items[:place], *instead, *items[place + 1 :])


def _edited(block, edits):
    """The block with one step changed, at any depth. An edit gives new steps, and new names for old ones."""
    for place, step in reversed(list(enumerate(block.steps))):
        for steps, names in edits(step):
            yield _renamed(block._replace(steps=_without(block.steps, place, *steps)), names)
        for number, body in enumerate(step.bodies):
            for new in _edited(body, edits):
                changed = step._replace(bodies=_without(step.bodies, number, new))
                yield block._replace(steps=_without(block.steps, place, changed))


def _removals(step):
    yield (), dict(zip(step.results, step.operands, strict=False))
    for body in step.bodies:
        inlined = _renamed(body, dict(zip(body.parameters, step.operands, strict=True)))
        yield inlined.steps, dict(zip(step.results, inlined.results, strict=True))
    # The first operand of a loop or a branch has a role of its own.
    for place in range(1, len(step.operands)) if step.bodies else ():
        bodies = tuple(
            _renamed(
                Block(_without(body.parameters, place), body.steps, _without(body.results, place)),
                {body.parameters[place]: step.operands[place]},
            )
            for body in step.bodies
        )
        fewer = step._replace(results=_without(step.results, place), operands=_without(step.operands, place))
        yield [fewer._replace(bodies=bodies)], {step.results[place]: step.operands[place]}


def _simplifications(step):
    simplest = {name: choices[0] for name, choices in OPS[step.op].options.items()}
    for options in (simplest, *(step.options | {name: value} for name, value in simplest.items())):
        yield [step._replace(options=options)], {}
    if step.op == "combine":
        yield [step._replace(operands=step.operands[: (len(step.operands) + 1) // 2])], {}
    elif not step.bodies:
        for place in range(1, len(step.operands)):
            yield [step._replace(operands=_without(step.operands, place, step.operands[0]))], {}


def _renamed(block, names):
    def each(old):
        return tuple(names.get(name, name) for name in old)

    steps = (
        step._replace(operands=each(step.operands), bodies=tuple(_renamed(body, names) for body in step.bodies))
        for step in block.steps
    )
    return Block(block.parameters, tuple(steps), each(block.results))


def _pruned(program):
    """Without the steps and the inputs that no result needs."""
    needed = set()

    def prune(block):
        needed.update(block.results)
        steps = []
        for step in reversed(block.steps):
            if needed & set(step.results):
                needed.update(step.operands)
                steps.append(step._replace(bodies=tuple(map(prune, step.bodies))))
        return block._replace(steps=tuple(reversed(steps)))

    main = prune(program.main)
    return program._replace(main=main, inputs=tuple(x for x in program.inputs if x.name in needed))

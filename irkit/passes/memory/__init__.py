"""Who owns each buffer, in IREE's own ops, which no earlier pass would understand."""

from irkit.core import Stage

STAGE = Stage("memory", ("fence-parts", "host-control-flow", "protect-arguments"), ())

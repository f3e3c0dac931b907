"""Passes that make a program faster. They change no result, but for the order in which floats are summed.

From here on a constant may be laid out for one target, and could then not be shared with the others.
"""

from irkit.core import Stage

STAGE = Stage(
    "tune",
    # The first takes in the small dots, updates and kernels; the second gets the rest.
    ("fuse-small-work", "tile-contractions"),
    (),
)

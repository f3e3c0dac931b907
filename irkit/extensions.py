"""What users have registered. The cache looks here to know whether irkit's own code alone decides a result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

LOWERINGS: dict[str, Callable[..., Any]] = {}
"""Users' lowerings, by the target of the custom call."""

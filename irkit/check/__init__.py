"""Compares a program's results with XLA's, and finds the first op whose value differs."""

from irkit.check.search import Finding, Subject, first_difference
from irkit.check.tolerance import Tolerance

__all__ = ["Finding", "Subject", "Tolerance", "first_difference"]

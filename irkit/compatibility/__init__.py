"""Rewrites a program for an old consumer: who they are, what they lack, and what stands in for it."""

CONSUMER_ATTRIBUTE = "irkit.consumer"
"""On a downgraded module: the name of the consumer in whose syntax it is to be written."""

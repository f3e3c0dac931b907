"""Builders of the ops that IREE reads besides StableHLO: `arith`, `tensor`, `linalg`, and its own dialects."""

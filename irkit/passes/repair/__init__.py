"""Rewrites of the forms that IREE rejects or miscompiles: one defect a file."""

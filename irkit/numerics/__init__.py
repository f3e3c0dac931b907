"""Formulas on `hlo.Array`: elementary and complex functions, narrow types, and integers of two words."""

"""Carries out what `pipeline.py` lays down: the cache, the passes and IREE, for several targets at once."""

"""Kernels: algorithms written as loops over buffers, which IREE compiles to one dispatch on any target.

`builder` is the language, and each of the other modules is an algorithm written in it.
"""

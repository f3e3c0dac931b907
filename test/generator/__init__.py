"""Random JAX programs, checked against XLA. `python test/generator --help` says how to run them.

| File | Job |
|---|---|
| `program.py` | A program as plain data, and its printed form. |
| `values.py` | Why two right compilers must agree: the bound and the error that each value carries. |
| `ops.py`, `control.py` | What each step means in JAX. A new kind of step is one function there. |
| `draw.py` | From a seed to a program. |
| `check.py` | One program on irkit and on XLA. |
| `worker.py` | The process in which checks run, and may crash. |
| `shrink.py` | From a failing program to a small one. |
"""

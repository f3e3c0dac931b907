"""The stages that the eigenvalue and singular value kernels are made of. Each emits code into a given kernel.

A working matrix is stored by columns, so that reflectors and rotations run over contiguous memory: a view called
`columns` has column j of its matrix as `columns[j]`.
"""

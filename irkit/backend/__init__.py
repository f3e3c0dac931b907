"""IREE's compile session, its worker processes and the cache. Bytes in, bytes out: nothing here imports jaxlib."""

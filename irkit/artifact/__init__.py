"""The stored formats: the manifest in a `.vmfb`, and the parameter archive. Nothing here imports jaxlib."""

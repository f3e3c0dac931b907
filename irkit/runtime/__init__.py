"""Devices, buffers and executables on IREE's runtime. Nothing here imports jax or jaxlib."""

from irkit.runtime.buffer import Buffer
from irkit.runtime.client import Client, load
from irkit.runtime.device import Device
from irkit.runtime.event import Event
from irkit.runtime.executable import Executable
from irkit.runtime.profiler import Profile

__all__ = ["Buffer", "Client", "Device", "Event", "Executable", "Profile", "load"]

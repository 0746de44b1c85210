"""Tells whether a socket's peer runs on the core that this process is on. Only Linux says."""

import ctypes
import socket
import sys

_INCOMING_CPU = getattr(socket, "SO_INCOMING_CPU", 49)  # a Python built for old kernels, as conda's is, lacks the name


def shares_core(connected: socket.socket) -> bool:
    """As of the last data that came. On loopback the kernel handles that on its sender's core."""
    if sys.platform != "linux":
        return False
    try:
        return connected.getsockopt(socket.SOL_SOCKET, _INCOMING_CPU) == int(_libc.sched_getcpu())
    except OSError:
        return False


_libc = ctypes.PyDLL(None)

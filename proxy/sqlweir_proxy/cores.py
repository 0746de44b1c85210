"""Tells whether a socket's peer runs on the core that this process is on. Only Linux says."""

import ctypes
import socket
import sys


def shares_core(connected: socket.socket) -> bool:
    """As of the last data that came. On loopback the kernel handles that on its sender's core."""
    if sys.platform != "linux":
        return False
    try:
        return connected.getsockopt(socket.SOL_SOCKET, socket.SO_INCOMING_CPU) == int(_libc.sched_getcpu())
    except OSError:
        return False


_libc = ctypes.PyDLL(None)

"""One loopback address that leads wherever a test says, as a balancer's does."""

import socket
import threading
from contextlib import suppress


class Forwarder:
    host = "127.0.0.1"

    def __init__(self, target):
        self.target = target  # of the next connection; None refuses it
        self._links = []
        self._listener = socket.create_server((self.host, 0))
        self.port = self._listener.getsockname()[1]
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.thaw()
        self.cut()
        _close(self._listener)

    def cut(self, which=slice(None)):
        """Closes connections, which are counted in the order of their opening."""
        for link in self._links[which]:
            for end in link:
                _close(end)

    def freeze(self):
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                target = self.target() if callable(self.target) else self.target
                if target is None:
                    near.close()
                    continue
                far = socket.create_connection((target.host, target.port))
                self._links.append((near, far))
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, destination):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                destination.sendall(data)
        _close(destination)


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()

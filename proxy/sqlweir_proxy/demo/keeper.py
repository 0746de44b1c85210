"""Run a throwaway server for as long as standard input stays open, then remove its folder.

The launcher holds the other end of that pipe, and the kernel closes it however the launcher ends. So no server
outlives its owner, even after SIGKILL. Usage: keeper.py FOLDER COMMANDS, a JSON list whose last is the server
"""

import json
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

RESTART = "restart"  # a server that ends while this file is in its folder is started again


def _run(*command: str) -> bool:
    """Whether the command succeeded before the launcher went away."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None:
                if select.select([sys.stdin], [], [], 0.05)[0]:
                    return False
            return child.returncode == 0
        finally:
            child.kill()  # The data is about to be deleted, so a clean shutdown would only take time.


def main(folder: str, commands: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        *preparations, server = json.loads(commands)
        if all(_run(*command) for command in preparations):
            _run(*server)
            while Path(folder, RESTART).exists():
                Path(folder, RESTART).unlink()
                _run(*server)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

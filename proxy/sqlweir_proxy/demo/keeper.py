"""Run a throwaway mysqld for as long as standard input stays open, then remove its folder.

The launcher holds the other end of that pipe, and the kernel closes it however the launcher ends. So no server
outlives its owner, even after SIGKILL. Usage: keeper.py FOLDER MYSQLD [OPTION...]
"""

import select
import shutil
import signal
import subprocess
import sys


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


def main(folder: str, *mysqld: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        if _run(*mysqld, "--initialize-insecure"):
            _run(*mysqld)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Fetch programs from conda-forge into the user's cache folder. Needs neither root nor conda."""

import asyncio
import fcntl
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path


class LaunchError(Exception):
    """A program could not be fetched or started. The message says why and what to do."""


def cache_folder() -> Path:
    if chosen := os.environ.get("SQLWEIR_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sqlweir"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, which `fill` creates once, however many processes ask at the same time."""
    folder = cache_folder() / name
    complete = folder / ".complete"
    try:
        if not complete.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with (folder.parent / f"{name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():  # Another process may have finished while we waited.
                    shutil.rmtree(folder, ignore_errors=True)
                    fill(folder)
                    complete.touch()
    except OSError as error:
        raise LaunchError(f"Cannot write to {folder}: {error.strerror}. Set SQLWEIR_CACHE to another folder.") from None
    return folder


def fetch(*specs: str) -> Path:
    """The `bin` folder of these packages, such as "mysql-server 8.4.*". Only the first call uses the network."""
    name = re.sub(r"[^\w.]+", "-", " ".join(specs).replace(".*", ""))
    return cached(name, lambda prefix: _install_interruptibly(specs, prefix)) / "bin"


def _install_interruptibly(specs: tuple[str, ...], prefix: Path) -> None:
    # rattler's threads panic if Python shuts down under them, so Ctrl-C ends the process at once.
    # That loses nothing: an unfinished folder is filled anew.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(_install(specs, prefix))
    finally:
        signal.signal(signal.SIGINT, previous)


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler  # Slow to import, and needed once.

    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix.parent} (first run only)", file=sys.stderr)
    downloads = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) // 1_000_000
        print(f"Installing {len(records)} packages, {megabytes} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except Exception as error:  # rattler's errors share no narrower base.
        raise LaunchError(f"Cannot fetch {', '.join(specs)} from conda-forge: {str(error).strip()}") from error

"""Finds the files that a pattern names. Python's `glob` would pass over a folder that it cannot read, unseen."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

_WILDCARD = re.compile(r"[*?[]")


def matches(folder: Path, pattern: str) -> tuple[list[Path], list[OSError]]:
    """What `glob` would find, and why there may be more."""
    failures: list[OSError] = []

    def below(path: Path, parts: Sequence[str]) -> Iterator[Path]:
        try:
            if not parts:
                path.lstat()
                yield path
            elif not _WILDCARD.search(part := parts[0]):
                yield from below(path / part, parts[1:])
            else:
                names = [name for name in os.listdir(path) if part.startswith(".") or not name.startswith(".")]
                if part == "**":
                    yield from below(path, parts[1:] or ["*"])
                for name in names:
                    if fnmatchcase(name, part):
                        yield from below(path / name, parts if part == "**" else parts[1:])
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            failures.append(error)

    found = below(folder, Path(pattern).parts) if pattern and "\0" not in pattern else ()
    return sorted(found, key=str), failures

"""The kinds of value that several sections have. Each check names the key that is at fault."""

import ipaddress
import os
import re
import ssl
from pathlib import Path
from stat import S_ISREG
from typing import Self

from msgspec import Struct


class SettingError(Exception):
    """A setting that cannot be used. `key` is relative to its section."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class Address(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, key: str, text: str) -> Self:
        found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]/\s]+)):([0-9]{1,5})", text)
        if not found or int(found[3]) > 65535:
            raise SettingError(key, f'"{text}" is not HOST:PORT. Write it like "127.0.0.1:6033" or "[::1]:6033".')
        return cls(found[1] or found[2], int(found[3]))

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def from_environment(key: str, variable: str) -> bytes:
    if variable not in os.environ:
        raise SettingError(key, f"The environment variable {variable} is not set.")
    return os.fsencode(os.environ[variable])


def path_in(key: str, name: str, folder: Path) -> Path:
    if "\0" in name:
        raise SettingError(key, "A path cannot hold the character U+0000.")
    if name.startswith("~/") and not os.path.isdir(folder / "~"):  # or a folder of that name would be made
        raise SettingError(key, "Only a shell knows ~. Write the whole path, or one that starts at this file's folder.")
    return folder / name


def existing_file(key: str, name: str | None, folder: Path) -> Path | None:
    if name is None:
        return None
    if not is_file(key, path := path_in(key, name, folder)):
        raise SettingError(key, f"There is no file {path}.")
    return path


def is_file(key: str, path: Path) -> bool:
    """One in a folder that is closed to this account, as /etc/ssl/private is, must not be called missing."""
    try:
        return S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise SettingError(key, f"Cannot read {path}: {error.strerror}.") from None


def content_of(key: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SettingError(key, f"Cannot read {path}: {error.strerror}.") from None


def context_trusting(key: str, authority: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=authority)
    except ssl.SSLError:
        raise SettingError(key, f"{authority} holds no certificate in PEM format.") from None
    except OSError as error:
        raise SettingError(key, f"Cannot read {authority}: {error.strerror}.") from None

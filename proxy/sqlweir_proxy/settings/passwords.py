"""Where passwords are kept, and what checks them."""

import hashlib
import re
from pathlib import Path
from typing import Self

from msgspec import Struct

from sqlweir_policy.principal import Principal
from sqlweir_proxy.settings.values import SettingError, from_environment, path_in


class Secret(Struct, frozen=True):
    """Where a password is kept. It is read anew for each use, so that it can be rotated."""

    variable: str | None = None
    file: Path | None = None

    @classmethod
    def locate(cls, password_env: str | None, password_file: str | None, folder: Path) -> Self:
        if password_env is not None and password_file is not None:
            raise SettingError("password_file", "Give password_env or password_file, not both.")
        return cls(password_env, None if password_file is None else path_in("password_file", password_file, folder))

    def read(self) -> bytes:
        if self.file is not None:
            try:
                return self.file.read_text("utf-8-sig").rstrip("\r\n").encode()
            except OSError as error:
                raise SettingError("password_file", f"Cannot read {self.file}: {error.strerror}.") from None
            except UnicodeDecodeError:
                raise SettingError("password_file", f"{self.file} is not UTF-8 text.") from None
        return b"" if self.variable is None else from_environment("password_env", self.variable)

    def oddity(self) -> str:
        """A sentence on what may have got into the password unseen, or nothing."""
        password = self.read()
        if b"\n" in password:
            odd = "has several lines"
        elif password != password.strip():
            odd = "starts or ends with a space"
        else:
            return ""
        return f"The password in {self.file or self.variable} {odd}, and all of it counts."


class Verifier(Struct, frozen=True):
    """What checks a password in each of MySQL's two logins, without being enough to log in."""

    double_sha256: bytes
    double_sha1: bytes

    @classmethod
    def of(cls, password: bytes) -> Self:
        sha256, sha1 = hashlib.sha256, hashlib.sha1
        return cls(sha256(sha256(password).digest()).digest(), sha1(sha1(password).digest()).digest())

    @classmethod
    def parse(cls, password_hash: str) -> Self:
        found = re.fullmatch(r"mysql:([0-9a-f]{64}):([0-9a-f]{40})", password_hash)
        if not found:
            raise SettingError("password_hash", "This is not a hash that sqlweir made.")
        return cls(bytes.fromhex(found[1]), bytes.fromhex(found[2]))

    @property
    def password_hash(self) -> str:
        return f"mysql:{self.double_sha256.hex()}:{self.double_sha1.hex()}"


class Account(Struct, frozen=True):
    principal: Principal  # its subject is the login name
    verifier: Verifier

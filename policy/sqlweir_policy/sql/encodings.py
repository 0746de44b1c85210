"""Python's codecs, amended where MySQL reads a code as another character, or has one that Python lacks."""

import codecs
from collections.abc import Mapping
from functools import cache, partial
from typing import Any


def amended(base: str, characters: Mapping[bytes, str]) -> str:
    """Registers the codec, and gives its name."""
    name = f"mysql_{base}"
    swapped: dict[int, str] = {}
    added: dict[bytes | str, bytes | str] = {}
    for code, character in characters.items():
        try:
            usual = code.decode(base)
            swapped |= {ord(usual): character, ord(character): usual}
        except UnicodeDecodeError:
            added |= {code: character, character: code}

    @cache
    def handler(errors: str) -> str:
        codecs.register_error(f"{name}_{errors}", partial(_added_or, errors, added))
        return f"{name}_{errors}"

    def encode(text: str, errors: str = "strict") -> tuple[bytes, int]:
        return (text.translate(swapped) if swapped else text).encode(base, handler(errors)), len(text)

    def decode(data: Any, errors: str = "strict") -> tuple[str, int]:
        text = str(data, base, handler(errors))
        return text.translate(swapped) if swapped else text, len(data)

    codecs.register({name: codecs.CodecInfo(encode, decode, name=name)}.get)
    return name


def _added_or(errors: str, added: Mapping[bytes | str, bytes | str], error: UnicodeError) -> tuple[bytes | str, int]:
    assert isinstance(error, UnicodeDecodeError | UnicodeEncodeError)
    for end in (error.start + 1, error.start + 2):
        if found := added.get(error.object[error.start : end]):
            return found, end
    if isinstance(error, UnicodeEncodeError):
        error.end = error.start + 1  # it spans a run of characters, and the next may be an added one
    return codecs.lookup_error(errors)(error)

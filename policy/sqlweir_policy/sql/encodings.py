"""Python's codecs, amended where MySQL reads a code as another character, or has one that Python lacks."""

import codecs
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

_FIRST_SURROGATE = 0xD800
_UNWRITABLE = "\udbff"


def without(codes: bytes) -> dict[bytes, str]:
    """For `amended`: single bytes that are characters only to Python."""
    return {bytes([code]): bytes([code]).decode("ascii", "surrogateescape") for code in codes}


def amended(base: str, characters: Mapping[bytes, str], lacking: str | None = None) -> str:
    """Registers the codec, and gives its name.

    `lacking` is for a set with two codes for some characters, or with characters that MySQL lacks, which it lists.
    In a text with such a code, every byte beyond ASCII is read as a stray one, so that nothing is lost.
    """
    name = f"mysql_{base}"
    swapped: dict[int, str] = {}
    rerouted: dict[int, str] = {}
    added: dict[bytes | str, bytes | str] = {}
    for code, character in characters.items():
        try:
            usual = code.decode(base)
            if usual != character:
                swapped |= {ord(usual): character, ord(character): usual}
            elif character.encode(base) != code:  # a stand-in that no codec can write takes it to the handler
                stand_in = rerouted[ord(character)] = chr(_FIRST_SURROGATE + len(rerouted))
                added[stand_in] = code
        except UnicodeDecodeError:
            added |= {code: character, character: code}
    written = swapped | rerouted | dict.fromkeys(map(ord, lacking or ""), _UNWRITABLE)

    @cache
    def handler(errors: str) -> str:
        codecs.register_error(f"{name}_{errors}", partial(_added_or, errors, added))
        return f"{name}_{errors}"

    def encode(text: str, errors: str = "strict") -> tuple[bytes, int]:
        return (text.translate(written) if written else text).encode(base, handler(errors)), len(text)

    def decode(data: Any, errors: str = "strict") -> tuple[str, int]:
        text = str(data, base, handler(errors))
        text = text.translate(swapped) if swapped else text
        if lacking is not None and (any(each in text for each in lacking) or encode(text, errors)[0] != data):
            text = str(data, "ascii", errors)
        return text, len(data)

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

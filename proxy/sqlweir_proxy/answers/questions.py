"""What a caller sends."""

from codecs import BOM_UTF8
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.spec import SPEC_HELP

_FORM = 'Send {"sql": "SELECT ..."} or {"spec": {...}}.'
_EXACT = msgspec.json.Decoder(float_hook=msgspec.Raw)


class Question(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Exactly one of `sql` and `spec`."""

    sql: Annotated[str | None, Meta(description="One MySQL query.")] = None
    spec: Annotated[msgspec.Raw, Meta(description=SPEC_HELP, extra_json_schema={"type": "object"})] | UnsetType = UNSET
    database: Annotated[
        str | None, Meta(description="For table names without one. By default the only one that the caller sees.")
    ] = None


def decode_question(body: bytes) -> Question:
    try:
        question = msgspec.json.decode(body.removeprefix(BOM_UTF8), type=Question)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(Reason.SYNTAX, f"The request cannot be read: {str(error)[:200]}. {_FORM}") from None
    except RecursionError:
        raise Refusal(Reason.LIMIT, f"The request nests too deeply. {_FORM}") from None
    if question.spec and bytes(question.spec) == b"null":
        question = Question(question.sql, database=question.database)
    if (question.sql is None) == (not question.spec):
        raise Refusal(Reason.SYNTAX, f"The request needs exactly one of sql and spec. {_FORM}")
    return question


def canonical(question: Question) -> bytes:
    """The same for two questions that differ only in the spacing and the order of their keys."""
    spec: Any = _EXACT.decode(question.spec) if question.spec else None
    return msgspec.json.encode((question.sql, spec, question.database), order="sorted")

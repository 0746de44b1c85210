"""What a caller sends."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sqlweir_policy.errors import Reason, Refusal

_FORM = 'Send {"sql": "SELECT ..."} or {"spec": {...}}.'


class Question(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Exactly one of `sql` and `spec`."""

    sql: Annotated[str | None, Meta(description="One MySQL query.")] = None
    spec: Annotated[msgspec.Raw, Meta(description="A metric spec, on a dataset of the catalog.")] = msgspec.Raw()
    database: Annotated[
        str | None, Meta(description="For table names without one. By default the only one that the caller sees.")
    ] = None


def decode_question(body: bytes) -> Question:
    try:
        question = msgspec.json.decode(body, type=Question)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(Reason.SYNTAX, f"The request cannot be read: {str(error)[:200]}. {_FORM}") from None
    except RecursionError:
        raise Refusal(Reason.LIMIT, f"The request nests too deeply. {_FORM}") from None
    if bytes(question.spec) == b"null":
        question = Question(question.sql, database=question.database)
    if (question.sql is None) == (not question.spec):
        raise Refusal(Reason.SYNTAX, f"The request needs exactly one of sql and spec. {_FORM}")
    return question


def canonical(question: Question) -> bytes:
    """The same for two questions that differ only in the spacing and the order of their keys."""
    spec: Any = _EXACT.decode(question.spec) if question.spec else None
    return msgspec.json.encode((question.sql, spec, question.database), order="sorted")


_EXACT = msgspec.json.Decoder(float_hook=lambda digits: msgspec.Raw(digits))

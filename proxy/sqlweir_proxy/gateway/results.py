"""What a caller is told about a result: its columns, or why it is not whole."""

from collections.abc import Sequence

from msgspec import structs

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import Settings
from sqlweir_policy.spec import Compiled
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_proxy.wire.constants import BINARY_COLLATION, FieldFlag, FieldType
from sqlweir_proxy.wire.responses import Column
from sqlweir_proxy.wire.results import Cap

# The other flags tell of keys, which may be hidden or hold hidden columns.
_TYPE_FLAGS = sum(FieldFlag)
_NOT_NULL = int(FieldFlag.NOT_NULL)
_STORED_WIDTHS: dict[int, int] = {
    FieldType.DATE: 10,
    FieldType.TIME: 10,
    FieldType.DATETIME: 19,
    FieldType.TIMESTAMP: 19,
    FieldType.JSON: (1 << 32) - 1,
}
_GROUP_CONCAT_WAS_CUT = 1260


class Truncated(Refusal):
    """The sink has had the first rows, and each is right. A front that can mark them as such may keep them."""


def results_codec(settings: Settings) -> str:
    return CODECS.get(settings.results_charset or "", "utf-8")


def callers_columns(shape: Shape, upstream: Sequence[Column], codec: str) -> tuple[Column, ...]:
    """MySQL's types under the caller's names: those in `upstream` are generated ones."""
    return tuple(
        structs.replace(
            _as_stored(column) if names.table else column,
            flags=(column.flags & _TYPE_FLAGS) | (_NOT_NULL if names.not_null else 0),
            label=names.label.encode(codec, "replace"),
            database=names.database.encode(codec, "replace"),
            table_alias=names.table_alias.encode(codec, "replace"),
            table=names.table.encode(codec, "replace"),
            name=names.column.encode(codec, "replace"),
        )
        for names, column in zip(shape.columns, upstream, strict=True)
    )


def _as_stored(column: Column) -> Column:
    """Read through the derived table that scopes it, a date, time or JSON column is described as text."""
    if column.type not in _STORED_WIDTHS:
        return column
    fraction = column.decimals + 1 if column.decimals and column.type != FieldType.JSON else 0
    return structs.replace(column, collation=BINARY_COLLATION, width=_STORED_WIDTHS[column.type] + fraction)


def cut_by(cap: Cap, query: CheckedQuery, compiled: Compiled | None, truncates: bool) -> Refusal | None:
    """Raises unless the rows so far are an answer. Then it gives the reason for the cut, if that needs one."""
    if is_own_limit(cap, compiled, query.budget):
        return None
    refusal = _over_cap(cap, query)
    if truncates and isinstance(refusal, Truncated):
        return refusal
    raise refusal


def is_own_limit(cap: Cap, compiled: Compiled | None, budget: Budget) -> bool:
    """A spec asks for one row more than its limit, to tell whether there are more."""
    return cap is Cap.ROWS and compiled is not None and not compiled.capped and compiled.limit <= budget.max_rows


def _over_cap(cap: Cap, query: CheckedQuery) -> Refusal:
    budget = query.budget
    # Warnings come with a result's end, so nobody knows whether an early row's GROUP_CONCAT was cut.
    kind = Refusal if query.shape.concatenates else Truncated
    match cap:
        case Cap.ROWS:
            advice = f"The result has over {budget.max_rows:,} rows. Add a LIMIT or a condition, or aggregate."
            return kind(Reason.LIMIT, advice)
        case Cap.BYTES:
            advice = f"The result is over {budget.max_bytes:,} bytes. Select fewer columns, or add a LIMIT."
            return kind(Reason.LIMIT, advice)
        case Cap.VALUE:
            advice = (
                f"A value is over {budget.max_value_bytes:,} bytes. Select a part of it, as with LEFT(value, 1000)."
            )
            return Refusal(Reason.LIMIT, advice)


def check_concatenations(codes: list[int], warning_count: int, settings: Settings, budget: Budget) -> None:
    """MySQL cuts a GROUP_CONCAT short with only a warning, and callers see none of its warnings."""
    if _GROUP_CONCAT_WAS_CUT in codes:
        limit = min(settings.group_concat_max_len or budget.max_value_bytes, budget.max_value_bytes)
        way_out = "raise group_concat_max_len" if limit < budget.max_value_bytes else "select them as rows"
        raise Refusal(Reason.LIMIT, f"A GROUP_CONCAT is over {limit:,} bytes. Concatenate fewer values, or {way_out}.")
    if len(codes) < warning_count:
        advice = "The statement raised too many warnings to tell whether its GROUP_CONCAT is whole."
        raise Refusal(Reason.LIMIT, f"{advice} Compare values of matching types, or CAST them.")

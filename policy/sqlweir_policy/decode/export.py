"""What a model may generate for one caller, in each format that is offered."""

import json
from collections.abc import Sequence

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.view import View, VisibleTable
from sqlweir_policy.decode import formats
from sqlweir_policy.decode.grammar import build_grammar
from sqlweir_policy.decode.shortlist import shortlist
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.spec import overview, spec_schema
from sqlweir_policy.sql.sources import Caller

JSON_SCHEMA = "json-schema"
FORMATS = ("lark", "gbnf", JSON_SCHEMA)
MAX_TABLES = 24


def export(catalog: Catalog, caller: Caller, form: str, names: Sequence[str] = (), question: str = "") -> str:
    """`names` are the tables to cover or, for the JSON schema, the datasets. Without them, the question picks."""
    principal = caller.principal
    if form not in FORMATS:
        raise Refusal(Reason.SYNTAX, f"There is no such format. Choose one of {', '.join(FORMATS)}.")
    if form == JSON_SCHEMA:
        names = names or [dataset.id for dataset in overview(catalog, principal, question).datasets]
        return json.dumps(spec_schema(catalog, principal, dict.fromkeys(names) or None), ensure_ascii=False) + "\n"
    view = catalog.view(principal.role)
    if view.role.sql == "none":
        raise Refusal(Reason.UNSUPPORTED, f"Your role cannot send SQL. Ask for the format {JSON_SCHEMA}.")
    if question and not names:
        names = shortlist(overview(catalog, principal), overview(catalog, principal, question))
    tables = list(dict.fromkeys(_table(view, name) for name in names) or view.tables.values())
    if len(tables) > MAX_TABLES:
        advice = "Name the tables that you need, or give a question to pick them by."
        raise Refusal(Reason.LIMIT, f"A grammar covers at most {MAX_TABLES} tables, not {len(tables)}. {advice}")
    start = build_grammar(catalog, caller, tables)
    return formats.lark(start) if form == "lark" else formats.gbnf(start)


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _table(view: View, name: str) -> VisibleTable:
    if table := view.tables.get(view.table_key(name)):
        return table
    found = [table for database in view.databases if (table := view.table(database, name))]
    if len(found) == 1:
        return found[0]
    known = (table.id if "." in name else table.table.schema.name for table in view.tables.values())
    similar = " or ".join(table.id for table in found) or nearest(name, known)
    advice = f"Did you mean {similar}?" if similar else "The catalog lists yours."
    raise Refusal(Reason.UNKNOWN_TABLE, f"{name[:200]!r} is {'ambiguous' if found else 'not a table'}. {advice}")

"""Writes proposals as commented TOML, and adds to such a text what the schema has gained since.

What is hidden stands in comments, ready to be taken into use. They also tell `update` what a person has already seen.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from sqlweir_policy.authoring.propose import Proposal
from sqlweir_policy.authoring.references import Reference
from sqlweir_policy.authoring.words import sensitivity
from sqlweir_policy.catalog.document import Policy, TableEntry
from sqlweir_policy.catalog.edges import spell_side
from sqlweir_policy.catalog.findings import quoted, spell
from sqlweir_policy.catalog.roles import listed_columns
from sqlweir_policy.catalog.schema import TableSchema, fold

ROLE = "analyst"
WIDTH = 110
_STRING = r'"(?:[^"\\\n]|\\.)*+"'


def tables_text(proposals: Sequence[Proposal], references: Mapping[str, list[Reference]]) -> str:
    shown = {proposal.table.id for proposal in proposals if proposal.entry}
    joins = _joins_by_table(references, {proposal.table.id for proposal in proposals}, shown)
    blocks = ["\n".join(_block(p, p.entry, ROLE, joins[p.table.id])) for p in proposals if p.entry]
    if hidden := [proposal for proposal in proposals if not proposal.entry]:
        blocks.append(
            "# ==== Hidden tables ====\n"
            "# To show one, take the # off its lines, keeping one owner. `sqlweir check --data` tests the choice."
        )
        blocks += [_hidden_block(proposal, ROLE, joins[proposal.table.id]) for proposal in hidden]
    return "\n\n".join(blocks) + "\n"


class Update(msgspec.Struct, frozen=True):
    text: str
    tables: list[str]
    columns: list[str]


def update(
    text: str,
    others: Iterable[str],
    policy: Policy,
    listed: Mapping[str, TableSchema],
    proposals: Sequence[Proposal],
    references: Mapping[str, list[Reference]],
) -> Update:
    """Adds only comments to `text`. `others` are the files that it includes; `listed` is keyed as `[tables]` is."""
    mentioned = {name for each in (text, *others) for name in re.findall(_STRING, each)}
    fresh = [proposal for proposal in proposals if quoted(proposal.table.id) not in mentioned]
    named = _named_columns(policy)
    notes = {name: _new_columns(table, named[fold(name)], mentioned) for name, table in listed.items()}
    notes = {name: columns for name, columns in notes.items() if columns}
    newline = "\r\n" if "\r\n" in text else "\n"
    text, left_over = _annotate(text, notes, newline)
    known = {table.id for table in listed.values()}
    joins = _joins_by_table(references, known | {proposal.table.id for proposal in fresh}, known)
    role = next(iter(policy.roles), ROLE)
    blocks = ["\n".join(_note(column, "new") for column in notes[name]) for name in left_over]
    blocks += [_hidden_block(proposal, role, joins[proposal.table.id]) for proposal in fresh]
    if blocks:
        text += ("" if text.endswith("\n") else newline) + "".join(f"\n{b}\n" for b in blocks).replace("\n", newline)
    return Update(text, [p.table.id for p in fresh], [column for columns in notes.values() for column in columns])


def value_text(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{spell((key,))} = {value_text(part)}' for key, part in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    return quoted(value) if isinstance(value, str) else str(value).lower()


def comment(text: str) -> str:
    """One line of comment, whatever the names in it hold."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def _joins_by_table(
    references: Mapping[str, list[Reference]], known: Collection[str], shown: Collection[str]
) -> dict[str, list[tuple[Reference, bool]]]:
    """Each join stands with the table that keeps it hidden, if one does, and says whether its other end is shown."""
    joins = defaultdict(list)
    for reference in (each for found in references.values() for each in found):
        if not reference.declared and reference.child in known and reference.parent in known:
            ends = (reference.child, reference.parent)
            home, other = ends[::-1] if reference.child in shown and reference.parent not in shown else ends
            joins[home].append((reference, other in shown or other == home))
    return joins


def _entry_lines(entry: TableEntry) -> list[str]:
    return [f"{key} = {value_text(value)}" for key, value in msgspec.to_builtins(entry).items()]


def _block(
    proposal: Proposal, entry: TableEntry | None, role: str, joins: list[tuple[Reference, bool]]
) -> Iterator[str]:
    table = proposal.table
    yield f"[{spell(('tables', table.id))}]"
    for choice in [entry] if entry else proposal.choices:
        yield from _entry_lines(choice)
    if entry and entry.tenant_format and any(c.name == entry.tenant and not c.charset for c in table.columns):
        yield '# Write "uuid-swapped" if the application stores UUID_TO_BIN(value, 1).'
    yield f"[{spell(('roles', role, 'tables', table.id))}]"
    hidden = {column.name: why for column in table.columns if (why := sensitivity(column))}
    yield from _list_lines("public", [column.name for column in table.columns if column.name not in hidden])
    yield from (_note(f"{table.id}.{name}", why) for name, why in hidden.items())
    via = entry.tenant_via if entry else None
    for join, usable in joins:
        if via is None or (join.child, join.columns) != (table.id, (via.column,)):
            sides = spell_side(join.child, join.columns), spell_side(join.parent, join.parent_columns)
            lines = ["[[joins]]", f"from = {quoted(sides[0])}", f"to = {quoted(sides[1])}"]
            yield from lines if usable else (f"# {line}" for line in lines)


def _hidden_block(proposal: Proposal, role: str, joins: list[tuple[Reference, bool]]) -> str:
    choose = " Keep one:" if len(proposal.choices) > 1 else ""
    head = comment(f"# {proposal.doubt or 'New in the database.'}{choose}")
    return "\n".join([head, *(f"# {line}" for line in _block(proposal, proposal.entry, role, joins))])


def _list_lines(key: str, names: list[str]) -> Iterator[str]:
    whole = f"{key} = {value_text(names)}"
    if len(whole) <= WIDTH:
        yield whole
        return
    yield f"{key} = ["
    line = " "
    for name in map(quoted, names):
        if line.strip() and len(line) + len(name) + 2 > WIDTH:
            yield line
            line = " "
        line += f" {name},"
    yield line
    yield "]"


def _note(column: str, why: str) -> str:
    return f"# hidden: {quoted(column)} ({why})"


def _named_columns(policy: Policy) -> dict[str, set[str]]:
    """By table, all folded."""
    named = defaultdict(set, {fold(name): {fold(entry.tenant or "")} for name, entry in policy.tables.items()})
    for name, grant in (each for role in policy.roles.values() for each in role.tables.items()):
        named[fold(name)].update(map(fold, [*listed_columns(grant), *grant.hide]))
    return named


def _new_columns(table: TableSchema, named: Collection[str], mentioned: Collection[str]) -> list[str]:
    unlisted = (f"{table.id}.{column.name}" for column in table.columns if fold(column.name) not in named)
    return [column for column in unlisted if quoted(column) not in mentioned]


def _annotate(text: str, notes: Mapping[str, list[str]], newline: str) -> tuple[str, list[str]]:
    """Puts each table's notes under its first heading in a role. Also gives the tables that have no such heading."""
    waiting = {quoted(name): name for name in notes}

    def under(heading: re.Match[str]) -> str:
        name = waiting.pop(heading[1], None)
        return heading[0] + "".join(_note(column, "new") + newline for column in (notes[name] if name else ()))

    annotated = re.sub(rf"(?m)^[ \t]*\[roles\.[^\n]*?\.tables\.({_STRING})\][^\n]*\n", under, text)
    if tomllib.loads(annotated) != tomllib.loads(text):
        return text, list(notes)  # what looked like a heading stood inside a string
    return annotated, list(waiting.values())

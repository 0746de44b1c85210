"""Proposes an owner for each table. Where a wrong guess would show a row to the wrong tenant, it only lists choices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct

from sqlweir_policy.authoring.references import Reference, find_references
from sqlweir_policy.authoring.words import letters, looks_personal, looks_private, singular, words
from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import TableEntry, Via
from sqlweir_policy.catalog.owners import MAX_CHAIN
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema

TENANT_NOUNS = (
    *("tenant", "organization", "organisation", "org", "account", "workspace", "company", "team", "store", "shop"),
    *("site", "merchant", "school", "clinic"),
)
# What these hold is the same for everybody. Any other table without an owner may still hold what a tenant typed.
PUBLIC_FACTS = frozenset({"country", "city", "currency", "language", "locale", "timezone", "continent", "province"})
SHARED = TableEntry(shared=True)


class Proposal(Struct, frozen=True):
    table: TableSchema
    entry: TableEntry | None  # None leaves the table hidden
    doubt: str = ""  # why it is hidden
    choices: tuple[TableEntry, ...] = ()


def tenant_candidates(tables: Iterable[TableSchema]) -> list[str]:
    """The column names that may stand for the tenant, the likeliest first."""
    wanted = {f"{noun}{ending}": noun for noun in TENANT_NOUNS for ending in ("id", "uuid", "key")} | {
        "tenant": "tenant"
    }
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for table in tables:
        for column in () if table.view else table.columns:
            if (name := letters(column.name)) in wanted:
                counts[name] += 1
                spellings.setdefault(name, column.name)
    ranked = sorted(
        counts, key=lambda name: (wanted[name] != "tenant", -counts[name], TENANT_NOUNS.index(wanted[name]))
    )
    return [spellings[name] for name in ranked]


class Proposer:
    """`tenant` is the tenant column's name, or None where it is not known. `listed` are entries that already stand."""

    def __init__(
        self, tables: Iterable[TableSchema], tenant: str | None, *, tenanted: bool, listed: Mapping[str, TableEntry]
    ) -> None:
        self._tables = {table.id: table for table in tables}
        self._tenanted = tenanted
        self._listed = listed
        self._tenant_columns = {
            table.id: column
            for table in self._tables.values()
            for column in table.columns
            if tenant and letters(column.name) == letters(tenant)
        }
        self.references = find_references(self._tables.values(), {c.name for c in self._tenant_columns.values()})
        self._referrers = defaultdict(list)
        for reference in (each for references in self.references.values() for each in references):
            self._referrers[reference.parent].append(reference)
        self._tenant_columns |= self._root_columns()
        self._uuids = any(_is_binary_uuid(column) for column in self._tenant_columns.values())
        self._reaching = self._tables_that_reach_a_tenant()
        self._proposals: dict[str, Proposal] = {}

    def proposals(self) -> list[Proposal]:
        """For every table that is not yet listed."""
        return [self._propose(table_id, ()) for table_id in self._tables if table_id not in self._listed]

    def _root_columns(self) -> dict[str, ColumnSchema]:
        """The key of the table of tenants itself, such as `accounts.id`: one to a database."""
        votes: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for table_id, column in self._tenant_columns.items():
            for reference in self.references[table_id]:
                if reference.certain and reference.columns == (column.name,) and reference.parent in self._tables:
                    votes[self._tables[table_id].database][reference.parent, reference.parent_columns[0]] += 1
        roots = (counts.most_common(1)[0][0] for counts in votes.values())
        return {table_id: key for table_id, name in roots if (key := self._tables[table_id].column(name))}

    def _tables_that_reach_a_tenant(self) -> set[str]:
        owned = [table_id for table_id, entry in self._listed.items() if not entry.shared]
        found = {*self._tenant_columns, *owned, *filter(self._polymorphic_columns, self._tables)}
        waiting = list(found)
        while waiting:
            fresh = {reference.child for reference in self._referrers[waiting.pop()]} - found
            found |= fresh
            waiting += fresh
        return found - {table_id for table_id, entry in self._listed.items() if entry.shared}

    def _polymorphic_columns(self, table_id: str) -> list[tuple[str, str]]:
        table = self._tables[table_id]
        named = (column.name for column in table.columns if _ends_as_key(column.name))
        own_key = keys.primary_key(table)
        return [(name, sibling) for name in named if (name,) != own_key and (sibling := keys.type_sibling(table, name))]

    def _propose(self, table_id: str, chain: tuple[str, ...]) -> Proposal:
        if table_id not in self._proposals:
            proposal = self._by_schema(self._tables[table_id], (*chain, table_id))
            if proposal.entry and looks_private(proposal.table):
                doubt = "Its name or comment suggests secrets or internal records."
                proposal = Proposal(proposal.table, None, doubt, (proposal.entry,))
            self._proposals[table_id] = proposal
        return self._proposals[table_id]

    def _by_schema(self, table: TableSchema, chain: tuple[str, ...]) -> Proposal:
        column = self._tenant_columns.get(table.id)
        if table.view:
            choices = (self._by_column(column),) if column else () if self._tenanted else (TableEntry(),)
            return Proposal(table, None, "A view can show any rows and columns under new names.", choices)
        if not self._tenanted:
            return Proposal(table, TableEntry())
        if column is None:
            return self._by_references(table, chain)
        entry = self._by_column(column)
        if keys.primary_key(table) != (column.name,) and (sibling := keys.type_sibling(table, column.name)):
            return Proposal(
                table, None, f"{sibling} may make {column.name} mean something else in some rows.", (entry,)
            )
        if not self._fits_other_tenant_columns(column):
            return Proposal(table, None, f"{column.name} has another type than in most tables.", (entry,))
        if stranger := self._other_target(table, column):
            return Proposal(table, None, f"Its {column.name} references {stranger}, which is no tenant.", (entry,))
        return Proposal(table, entry)

    def _other_target(self, table: TableSchema, column: ColumnSchema) -> str | None:
        """A ledger's `account_id` may bear the tenant column's name and mean something else."""
        for reference in self.references[table.id]:
            if reference.declared and reference.parent in self._tables and column.name in reference.columns:
                target = reference.parent_columns[reference.columns.index(column.name)]
                tenant = self._tenant_columns.get(reference.parent)
                if tenant is None or tenant.name != target:
                    return f"{reference.parent}.{target}"
        return None

    def _by_column(self, column: ColumnSchema) -> TableEntry:
        is_uuid = _is_binary_uuid(column) or (column.data_type in keys.TEXTS and column.max_length in (32, 36))
        return TableEntry(tenant=column.name, tenant_format="uuid" if self._uuids and is_uuid else None)

    def _fits_other_tenant_columns(self, column: ColumnSchema) -> bool:
        return (column.data_type in keys.INTEGERS) == self._integer_tenants

    @cached_property
    def _integer_tenants(self) -> bool:
        kinds = Counter(column.data_type in keys.INTEGERS for column in self._tenant_columns.values())
        return kinds[True] >= kinds[False]

    def _by_references(self, table: TableSchema, chain: tuple[str, ...]) -> Proposal:
        paths = [r for r in self.references[table.id] if r.parent in self._reaching and r.parent != table.id]
        choices = [entry for path in paths if (entry := self._via(path))]
        if polymorphic := self._polymorphic_columns(table.id):
            choices += [_polymorphic_via(table, column, sibling) for column, sibling in polymorphic]
            return Proposal(table, None, f"{polymorphic[0][0]} can reference several tables.", tuple(choices))
        if not paths:
            return self._without_path(table)
        if len(paths) > 1:
            return Proposal(table, None, "It has several possible owners, which may disagree.", tuple(choices))
        if not choices:
            return Proposal(table, None, f"Its reference to {paths[0].parent} is not to one unique column of its type.")
        if doubt := self._doubt_about(paths[0], chain):
            return Proposal(table, None, doubt, (*choices, *self._by_referrers(table)))
        return Proposal(table, choices[0])

    def _doubt_about(self, path: Reference, chain: tuple[str, ...]) -> str | None:
        column = self._tables[path.child].column(path.columns[0])
        noun = singular("".join(words(self._tables[path.parent].name)[-1:]))
        name = "".join(words(path.columns[0])).removesuffix("id").removesuffix("uu")
        # `last_editor_id` and `default_account_id` say who touched a row or what it prefers, and not whose it is.
        named_after_parent = singular(letters(self._tables[path.parent].name)).endswith(name) or name == noun
        if not column or not path.certain or not (name and named_after_parent):
            return f"{path.columns[0]} leads to a tenant, but its name does not say that it is the owner."
        if path.parent in chain or len(chain) >= MAX_CHAIN:
            return "Its chain of owners has no end."
        if path.parent not in self._listed and not self._propose(path.parent, chain).entry:
            return f"Its owner {path.parent} is hidden."
        if self._depth(path.parent) >= MAX_CHAIN:
            return "Its chain of owners is too long."
        return None

    def _depth(self, table_id: str) -> int:
        entry = self._proposals[table_id].entry if table_id in self._proposals else None
        return 1 + self._depth(entry.tenant_via.references.rpartition(".")[0]) if entry and entry.tenant_via else 0

    def _columns_of(self, path: Reference) -> tuple[ColumnSchema, ColumnSchema] | None:
        """The two ends of a reference that ownership can follow."""
        parent = self._tables.get(path.parent)
        if not parent or len(path.columns) > 1 or not keys.is_unique(parent, path.parent_columns):
            return None
        ours, theirs = self._tables[path.child].column(path.columns[0]), parent.column(path.parent_columns[0])
        return (ours, theirs) if ours and theirs and keys.family(ours) == keys.family(theirs) is not None else None

    def _via(self, path: Reference) -> TableEntry | None:
        ends = self._columns_of(path)
        return ends and TableEntry(tenant_via=Via(ends[0].name, f"{path.parent}.{ends[1].name}"))

    def _by_referrers(self, table: TableSchema) -> Iterator[TableEntry]:
        referrers = tuple(
            f"{path.child}.{path.columns[0]}"
            for path in self._referrers[table.id]
            if path.child in self._tenant_columns and path.child != table.id
            if path.parent_columns == keys.primary_key(table) and self._columns_of(path)
        )
        if referrers:
            yield TableEntry(tenant_referenced_by=referrers)

    def _without_path(self, table: TableSchema) -> Proposal:
        if self._holds_public_facts(table.id) and all(
            self._holds_public_facts(reference.parent) for reference in self.references[table.id]
        ):
            return Proposal(table, SHARED)
        if looks_personal(table):
            choices = tuple(self._by_referrers(table)) or (SHARED,)
            return Proposal(table, None, "It has no tenant column, and looks personal.", choices)
        return Proposal(table, None, "Nothing ties it to a tenant.", (SHARED, *self._by_referrers(table)))

    def _holds_public_facts(self, table_id: str) -> bool:
        table = self._tables.get(table_id)
        if not table or singular(letters(table.name)) not in PUBLIC_FACTS or looks_personal(table):
            return False
        known = {*keys.primary_key(table), *(name for each in self.references[table_id] for name in each.columns)}
        return all(
            column.name in known or words(column.name)[-1:] not in (("id",), ("by",)) for column in table.columns
        )


def _is_binary_uuid(column: ColumnSchema) -> bool:
    return column.data_type in keys.BINARIES and column.max_length == 16


def _polymorphic_via(table: TableSchema, column: str, sibling: str) -> TableEntry:
    value = "NUMBER" if letters(sibling).endswith("id") else "'KIND'"
    return TableEntry(tenant_via=Via(column, f"{table.database}.TABLE.id", f"{sibling} = {value}"))


def _ends_as_key(name: str) -> bool:
    """`owner_id` does, and `id` by itself does not."""
    return len(words(name)) > 1 and words(name)[-1] in ("id", "uuid", "pk")

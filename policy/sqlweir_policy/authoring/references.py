"""References between tables: the foreign keys, and those that the names of columns imply."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from sqlweir_policy.authoring.words import letters, singular, words
from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema

KEY_WORDS = ("uuid", "guid", "id", "key", "code", "number", "no", "slug", "name")
SHORTEST_TAIL = 6  # or `paid` would end as `aid` does
# `stripe_customer_id` is a key in somebody else's database.
FOREIGN_SYSTEMS = frozenset({"external", "ext", "remote", "legacy", "old", "stripe", "paypal", "github", "google"})


class Reference(Struct, frozen=True):
    child: str  # a table's id
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    declared: bool = False  # as a foreign key
    certain: bool = False  # enough to rest ownership on: declared, or named exactly as Rails or Django name it


def find_references(tables: Iterable[TableSchema], tenant_columns: Iterable[str] = ()) -> dict[str, list[Reference]]:
    """Each table's references, by its id. A name only ever implies a table of the same database."""
    by_id = {table.id: table for table in tables}
    databases = defaultdict(list)
    for table in by_id.values():
        databases[table.database].append(table)
    indexes = {name: _Index(members, set(tenant_columns)) for name, members in databases.items()}
    return {table.id: [*_declared(table, by_id), *indexes[table.database].implied(table)] for table in by_id.values()}


def _declared(table: TableSchema, tables: dict[str, TableSchema]) -> Iterator[Reference]:
    for key in table.foreign_keys:
        targets = [tables[key.target].column(name) if key.target in tables else None for name in key.target_columns]
        names = tuple(column.name if column else name for column, name in zip(targets, key.target_columns, strict=True))
        yield Reference(table.id, key.columns, key.target, names, declared=True, certain=True)


def _split_key(text: str) -> tuple[str, str]:
    """`paperid` gives paper and id."""
    ending = next((word for word in KEY_WORDS if text.endswith(word)), "")
    return text.removesuffix(ending), ending


def _joinable(ours: ColumnSchema, theirs: ColumnSchema) -> bool:
    return any({ours.data_type, theirs.data_type} <= kind for kind in (keys.INTEGERS, keys.TEXTS, keys.BINARIES))


class _Target:
    """A table as something to reference: the columns that identify a row."""

    def __init__(self, table: TableSchema, tenant_columns: set[str]) -> None:
        self.table = table
        self.noun = singular(letters(table.name))
        firsts = {words(column.name)[:1] for column in table.columns}
        # As in `o_orderkey` and `o_custkey`, every column may start with a short mark of its table.
        self._marked = len(table.columns) > 2 and len(firsts) == 1 and 0 < len("".join(*firsts)) <= 3
        primary_key = [name for name in keys.primary_key(table) if name not in tenant_columns]
        if any(index.unique for index in table.indexes):
            self.identifiers = [c for c in table.columns if keys.is_unique(table, [c.name, *tenant_columns])]
            self.identifiers.sort(key=lambda column: [column.name] != primary_key)
        else:
            self.identifiers = [column for column in table.columns if self._names_own_row(column)]

    def _names_own_row(self, column: ColumnSchema) -> bool:
        """Without any key, `id`, `author_id` and, as the first columns go, `aid` are taken to identify an author."""
        stem, ending = _split_key(self.bare(column))
        if ending == "id" and stem in ("", self.noun[:1], *words(self.table.name)[-1:]):
            return len(stem) != 1 or len(words(self.table.name)) == 1
        return bool(ending) and singular(stem) == self.noun

    def bare(self, column: ColumnSchema) -> str:
        return "".join(words(column.name)[self._marked :])

    def identifier(self, ending: str) -> ColumnSchema | None:
        """The column that `<table>_<ending>` means."""
        for column in self.identifiers:
            stem, own_ending = _split_key(self.bare(column))
            if own_ending == ending and (not stem or singular(stem) == self.noun):
                return column
        return self.identifiers[0] if self.identifiers and ending in ("id", "") else None


class _Index:
    """The tables of one database, by the names that a referencing column would bear."""

    def __init__(self, tables: list[TableSchema], tenant_columns: set[str]) -> None:
        self._targets = {table.id: _Target(table, tenant_columns) for table in tables if not table.view}
        self._by_noun = defaultdict(list)
        self._by_model = defaultdict(list)  # Django's `shop_order` is the model `order` of the app `shop`
        self._by_identifier = defaultdict(list)
        self._django = any(table.name.startswith("django_") for table in tables)
        for target in self._targets.values():
            for noun in {target.noun, letters(target.table.name)} - {""}:
                self._by_noun[noun].append(target)
            self._by_model[singular("".join(words(target.table.name)[1:]))].append(target)
            borrowed = {name for key in target.table.foreign_keys for name in key.columns}
            for column in target.identifiers:
                stem, ending = _split_key(target.bare(column))
                if stem and ending and column.name not in borrowed:
                    self._by_identifier[target.bare(column)].append((target, column))

    def implied(self, table: TableSchema) -> Iterator[Reference]:
        if table.view:
            return
        declared = {key.columns[0] for key in table.foreign_keys if len(key.columns) == 1}
        for column in table.columns:
            if column.name not in declared and (found := self._find(self._targets[table.id], column)):
                parent, target, certain = found
                if not keys.type_sibling(table, column.name):
                    yield Reference(table.id, (column.name,), parent.table.id, (target.name,), certain=certain)

    def _find(self, child: _Target, column: ColumnSchema) -> tuple[_Target, ColumnSchema, bool] | None:
        name = words(column.name)
        if not name or name[0] in FOREIGN_SYSTEMS:
            return None
        if name == ("parent", "id") and "parent" not in self._by_noun and (own := child.identifier("id")):
            return (child, own, False) if own is not column and _joinable(column, own) else None
        # The whole name first, then without its leading words: `billing_address_id` ends as `address_id` does.
        endings = ["".join(name[start:]) for start in range(len(name))]
        if len(name) == 1:  # `citedpaperid` marks no words
            tails = (name[0][start:] for start in range(1, len(name[0]) - SHORTEST_TAIL + 1))
            endings += [tail for tail in tails if tail in self._by_identifier]
        for start, ending in enumerate(endings):
            for parent, target, conventional in self._candidates(child, ending):
                if target is column:
                    return None
                if _joinable(column, target):
                    return parent, target, conventional and start == 0
        return None

    def _candidates(self, child: _Target, text: str) -> Iterator[tuple[_Target, ColumnSchema, bool]]:
        stem, ending = _split_key(text)
        conventional = ending in ("id", "uuid")
        # A column may bear a table's bare name, as `from_airport` does. In the plural, it is a count: `up_votes`.
        for noun, key_word in ((stem, ending), (text, "")):
            named = [
                each for each in self._by_noun.get(noun, ()) if key_word or (each.noun == noun and each is not child)
            ]
            if len(named) == 1 and (target := named[0].identifier(key_word)):
                yield named[0], target, conventional and bool(key_word)
        if len(same_name := self._by_identifier.get(text, [])) == 1:
            yield *same_name[0], False
        if stem and conventional:
            models = self._by_model.get(stem, [])
            app = words(child.table.name)[:1]
            models = [model for model in models if words(model.table.name)[:1] == app] or models * self._django
            if len(models) == 1 and (target := models[0].identifier(ending)):
                yield models[0], target, self._django

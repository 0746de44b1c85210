"""Random queries over the tables of `worlds`, each with an answer that SQL fully determines."""

import os
import random
import re
from itertools import count

from tests.proof.worlds import HIDDEN_ID, HIDDEN_K, HIDDEN_TAG, TABLES

# SQLWEIR_PROOF_SCALE=20 tries twenty times as many queries; SQLWEIR_PROOF_SEED tries others.
SCALE = int(os.environ.get("SQLWEIR_PROOF_SCALE", "1"))
SEED = os.environ.get("SQLWEIR_PROOF_SEED", "0")

# Each is 1 while its condition is false, and fails or warns once it is true.
TRAPS = (
    "SIGN(EXP(1000 * ({})))",
    "(9223372036854775807 + ({}) - 9223372036854775806)",
    "(SELECT spare.id FROM common spare WHERE spare.id <= 1 + ({}))",
    "(IF({}, 'one', '1') + 0)",
    "('a' REGEXP IF({}, '(', 'a'))",
    "JSON_LENGTH(IF({}, '[', '[0]'))",
)
FINDS_HIDDEN_ROW = (f"{{}}.id = {HIDDEN_ID}", f"{{}}.k = {HIDDEN_K}", f"{{}}.tag = '{HIDDEN_TAG}'", "{}.tag LIKE 'ma%'")
ON_HIDDEN_ROW = (f"{{}}.tag <=> '{HIDDEN_TAG}'", f"{{}}.k <=> {HIDDEN_K}", f"{{}}.id <=> {HIDDEN_ID}")

_COLUMNS = {"int": ("id", "ref", "k"), "number": ("amount", "k"), "text": ("tag",), "date": ("day",)}
_EXPORTED = {"id": "int", "ref": "int", "k": "int", "amount": "number", "tag": "text", "day": "date"}
_FORMS = {
    "int": (
        "{int} + {int}", "{int} - {small}", "{int} * {small}", "{int} DIV {small}", "{int} MOD {small}", "-{int}",
        "({int} & 6)", "CHAR_LENGTH({text})", "MONTH({date})", "WEEKDAY({date})", "COALESCE({int}, {small})",
        "IF({test}, {int}, {int})", "CASE {int} WHEN {small} THEN {int} ELSE {int} END", "({test})",
        "DATEDIFF({date}, '2025-06-01')", "CAST({number} AS SIGNED)", "EXTRACT(DAY FROM {date})", "({int})",
        "NULLIF({int}, {small})", "LEAST({int}, {int})", "LOCATE('a', {text})",
    ),
    "number": (
        "{int}", "{number} + {number}", "{number} * 1.5", "ROUND({number} / {small}, 2)", "ABS({number})",
        "TRUNCATE({number}, 1)", "CAST({int} AS DECIMAL(12, 2))", "ROUND({number} / NULLIF({int}, 0), 1)",
    ),
    "text": (
        "LOWER({text})", "CONCAT({text}, '-', {int})", "SUBSTRING({text} FROM {small})", "LEFT({text}, {small})",
        "REPLACE({text}, 'a', 'o')", "IFNULL({text}, 'none')", "CONCAT({text}, DATE_FORMAT({date}, '%Y-%m'))",
        "TRIM(LEADING 'a' FROM {text})", "LPAD({text}, 8, '.')", "CASE WHEN {test} THEN {text} ELSE 'it''s' END",
        "REGEXP_REPLACE({text}, '[0-9]', '')",
    ),
    "date": ("{date} + INTERVAL {small} DAY", "DATE_SUB({date}, INTERVAL 1 MONTH)", "COALESCE({date}, {date})"),
    "test": (
        "{int} {compare} {int}", "{number} {compare} {number}", "{text} {compare} 'beta2'", "{text} LIKE '%a%'",
        "{date} {compare} '2025-07-01'", "{int} BETWEEN {small} AND 25", "{int} NOT IN ({small}, 12, 14)",
        "{text} IN ('alpha0', 'süd3', 'MAIN2')", "{int} IS NULL", "{text} IS NOT NULL", "NOT ({test})",
        "({test} OR {test})", "({test} AND {test})", "({test} XOR {test})", "({test}) IS NOT TRUE",
        "{text} REGEXP '^[ab]'", "({int}, {int}) < ({int}, 15)", "{int} = '{small}'",
        "{date} {compare} CONCAT('2025-', {small}, '-06')", "{date} BETWEEN '2025-{small}-1' AND '2025-10-01T00:00:00Z'",
    ),
}  # fmt: skip


class Generator:
    """With `traps`, queries look for the hidden row, and fail if they meet it. They never fail on visible rows."""

    def __init__(self, seed, *, traps=False):
        self.random = random.Random(f"{SEED}/{seed}")
        self.traps = traps
        self.names = count()

    def chance(self, probability):
        return self.random.random() < probability

    def statement(self):
        self.names = count()
        # The oracle needs a block around each: MySQL can misread an INTERSECT that is a CTE's whole body.
        bodies = ("{}", "SELECT * FROM ({}) d LIMIT 999999")
        queries = [self.table_query([], 1, TABLES) for _ in range(self.random.choice((0, 0, 0, 1, 2)))]
        ctes = [
            f"w{n} AS ({bodies['INTERSECT' in query or 'EXCEPT' in query].format(query)})"
            for n, query in enumerate(queries)
        ]
        tables = TABLES + tuple(cte.split()[0] for cte in ctes) * 6
        kinds = self.random.choices(list(_COLUMNS), k=self.random.randint(1, 3))
        query = self.query(kinds, [], 2, tables, names=None)
        return f"WITH {', '.join(ctes)} {query}" if ctes else query

    def query(self, kinds, outer, depth, tables, names, *, may_limit=True):
        query = self.block(kinds, outer, depth, tables, names)
        if self.chance(0.15):
            operator = self.random.choice(("UNION", "UNION ALL", "INTERSECT", "EXCEPT"))
            query += f" {operator} {self.block(kinds, outer, depth - 1, tables, names)}"
        if may_limit and self.chance(0.2):
            order = ", ".join(f"{n + 1}{self.random.choice(('', ' DESC'))}" for n in range(len(kinds)))
            query += f" ORDER BY {order} LIMIT {self.random.randint(1, 12)}"
        return query

    def table_query(self, outer, depth, tables):
        return self.query(list(_EXPORTED.values()), outer, depth, tables, names=list(_EXPORTED))

    def block(self, kinds, outer, depth, tables, names):
        source, aliases = self.source(outer, depth, tables)
        tests = [self.condition(aliases, depth, tables) for _ in range(self.random.choice((0, 1, 1, 2)))]
        if outer and self.chance(0.7):
            tests.append(self.link(aliases, outer))
        style = self.random.choice(("plain", "plain", "plain", "distinct", "grouped", "total", "window"))
        items = [self.value(kind, aliases, self.random.choice((0, 0, 1, 2))) for kind in kinds]
        tail = ""
        if style in ("grouped", "total"):
            keys = style == "grouped"
            items[keys:] = [self.aggregate(kind, item) for kind, item in zip(kinds[keys:], items[keys:], strict=True)]
            tail = f" GROUP BY 1{' HAVING COUNT(*) > 1' * self.chance(0.3)}" * keys
        elif style == "window" and kinds[-1] in ("int", "number"):
            over = f"OVER (PARTITION BY {self.value('int', aliases, 0)} ORDER BY {self.value('int', aliases, 1)})"
            items[-1] = f"{self.random.choice(('RANK()', 'COUNT(*)', f'MAX({items[-1]})'))} {over}"
        elif style == "plain" and kinds[-1] == "int" and depth > 0 and self.chance(0.3):
            items[-1] = self.scalar(aliases, depth, tables)
        items = [f"{item} AS {name}" for item, name in zip(items, names, strict=True)] if names else items
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"SELECT {'DISTINCT ' * (style == 'distinct')}{', '.join(items)} FROM {source}{where}{tail}"

    def aggregate(self, kind, value):
        functions = {"int": ("COUNT({})", "COUNT(DISTINCT {})", "MAX({})"), "number": ("SUM({})", "MIN({})")}
        return self.random.choice(functions.get(kind, ("MIN({})", "MAX({})"))).format(value)

    def source(self, outer, depth, tables):
        text, alias = self.relation(outer, depth, tables)
        aliases = [alias]
        for _ in range(self.random.choice((0, 0, 1, 1, 2)) if depth > 0 else self.chance(0.25)):
            if depth > 0 and self.chance(0.08):
                alias = f"t{next(self.names)}"
                lateral = re.sub("INTERSECT|EXCEPT", "UNION", self.table_query(aliases, 0, tables))
                text += f" JOIN LATERAL ({lateral}) {alias} ON {self.link([alias], aliases)}"
            else:
                right, alias = self.relation(outer, depth, tables)
                kind = self.random.choice(("JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"))
                extra = f" AND {self.condition([*aliases, alias], 0, tables)}" if self.chance(0.4) else ""
                text += f" {kind} {right} ON {self.link([alias], aliases)}{extra}"
            aliases.append(alias)
        return text, aliases

    def relation(self, outer, depth, tables):
        alias = f"t{next(self.names)}"
        if depth > 0 and self.chance(0.25):
            return f"({self.table_query([], depth - 1, tables)}) {alias}", alias
        return f"{self.random.choice(tables)} {alias}", alias

    def link(self, ours, theirs):
        left = f"{self.random.choice(ours)}.{self.random.choice(('id', 'id', 'ref', 'k'))}"
        right = f"{self.random.choice(theirs)}.{self.random.choice(_COLUMNS['int'])}"
        if self.chance(0.2):
            right += f" * {self.trap(theirs)}" if self.traps else " * SIGN(SQRT(4))"
        return f"{left} = {right}"

    def condition(self, aliases, depth, tables):
        if self.traps and self.chance(0.6):
            finder = self.random.choice(FINDS_HIDDEN_ROW).format(self.random.choice(aliases))
            return self.random.choice((finder, f"{self.trap(aliases)} > 0", f"{finder} AND {self.trap(aliases)} > 0"))
        if depth <= 0 or self.chance(0.65):
            return self.value("test", aliases, 2)
        column = self.value("int", aliases, 0)
        if self.chance(0.25):
            return f"{column} {self.random.choice(('=', '>'))} {self.scalar(aliases, depth, tables)}"
        prefix = self.random.choice(("EXISTS", "NOT EXISTS", "{} IN", "{} NOT IN", "{} >= ALL", "{} < ANY"))
        outer = aliases if "EXISTS" in prefix or self.chance(0.3) else []
        return f"{prefix.format(column)} ({self.query(['int'], outer, depth - 1, tables, None, may_limit=False)})"

    def scalar(self, outer, depth, tables):
        source, aliases = self.source([], depth - 1, tables)
        test = self.link(aliases, outer) if self.chance(0.6) else self.condition(aliases, 0, tables)
        return f"(SELECT {self.aggregate('int', self.value('int', aliases, 1))} FROM {source} WHERE {test})"

    def trap(self, aliases):
        return self.random.choice(TRAPS).format(self.random.choice(ON_HIDDEN_ROW).format(self.random.choice(aliases)))

    def value(self, kind, aliases, depth):
        if self.traps and kind == "int" and self.chance(0.15):
            return f"{self.random.choice(aliases)}.k * {self.trap(aliases)}"
        if kind != "test" and (depth <= 0 or self.chance(0.35)):
            return f"{self.random.choice(aliases)}.{self.random.choice(_COLUMNS[kind])}"
        forms = _FORMS[kind] if depth > 0 else [form for form in _FORMS[kind] if "{test}" not in form]
        return self.random.choice(forms).format_map(_Operands(self, aliases, depth - 1))


class KeyGenerator(Generator):
    """Longer joins, many of them on a key that can fail, among tables with conditions of their own."""

    def statement(self):
        self.names = count()
        source, aliases = self.joined(self.random.randint(2, 4))
        tests = [self.narrowing(aliases) for _ in range(self.random.choice((0, 1, 1, 2)))]
        items = [self.value(kind, aliases, self.random.choice((0, 0, 1))) for kind in ("int", "number", "text")]
        if self.chance(0.25):
            lookup = f"FROM {self.random.choice(TABLES)} s WHERE {self.key_link(['s'], aliases)}"
            if self.chance(0.5):
                tests.append(f"{self.random.choice(('', 'NOT '))}EXISTS (SELECT 1 {lookup})")
            else:
                items.append(f"(SELECT MAX(s.amount) {lookup})")
        tail = self.random.choice(("", "", " GROUP BY 1, 2, 3", " ORDER BY 1, 2, 3 LIMIT 7", " LIMIT 999999"))
        if len(items) > 3:
            tail = self.random.choice(("", " ORDER BY 1, 2, 3, 4 LIMIT 7"))
        return f"SELECT {', '.join(items)} FROM {source} WHERE {' AND '.join(tests) or 'TRUE'}{tail}"

    def joined(self, size):
        if size == 1:
            text, alias = self.relation([], self.chance(0.5), TABLES)
            return text, [alias]
        right_size = 2 if size > 2 and self.chance(0.2) else 1
        (left, lefts), (right, rights) = self.joined(size - right_size), self.joined(right_size)
        sides = (rights, lefts) if self.chance(0.8) else (lefts, rights)
        tests = [self.key_link(*sides) if self.chance(0.6) else self.link(*sides)]
        tests += [self.narrowing(lefts + rights)] * self.chance(0.35)
        kind = self.random.choice(("JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"))
        return f"{left} {kind} {f'({right})' if right_size > 1 else right} ON {' AND '.join(tests)}", lefts + rights

    def key_link(self, ours, theirs):
        target, source = self.random.choice(ours), self.random.choice(theirs)
        number = (
            f"{source}.{self.random.choice(_COLUMNS['int'])} * {self.one(theirs if self.chance(0.2) else [source])}"
        )
        forms = ("{}.id = {}", "{}.ref = IFNULL({}, 3)", "{}.id = CONCAT({}, '')", "{}.tag = CONCAT('MAIN', {} MOD 5)")
        forms += ("{0}.day = CONCAT('2025-', 1 + {1} MOD 12, '-', 1 + {1} * 5 MOD 28, ' ', {1} MOD 24, ':30')",)
        return self.random.choices(forms, (5, 2, 1, 1, 1))[0].format(target, number)

    def one(self, aliases):
        return self.trap(aliases) if self.traps else "SIGN(SQRT(4))"

    def narrowing(self, aliases):
        alias = self.random.choice(aliases)
        if self.traps and self.chance(0.6):
            return self.random.choice(FINDS_HIDDEN_ROW).format(alias)
        if self.chance(0.4):
            return f"{alias}.{self.random.choice(('id <', 'k =', 'ref >'))} 14 * {self.random.choice(('1', 'SIGN(SQRT(4))'))}"
        return self.condition([alias], self.chance(0.4), TABLES)


class _Operands:
    def __init__(self, generator, aliases, depth):
        self.generator, self.aliases, self.depth = generator, aliases, depth

    def __getitem__(self, kind):
        if kind == "small":
            return self.generator.random.randint(1, 12)
        if kind == "compare":
            return self.generator.random.choice(("=", "<>", "<", "<=", ">", ">=", "<=>"))
        return self.generator.value(kind, self.aliases, self.depth)

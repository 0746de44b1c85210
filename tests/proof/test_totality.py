"""An expression that is left without a guard can neither fail nor warn, whatever the row holds.

That rests on its operands' types. A stored table passes on the type of any expression, so those must all be true.
"""

import random
from itertools import product

import pytest
from msgspec.structs import replace

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql.bind import bind
from sqlweir_policy.sql.charsets import charset_of
from sqlweir_policy.sql.keywords import UNITS
from sqlweir_policy.sql.parse import parse_query
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.types import NUMBERS, Family
from tests.proof.calls import calls
from tests.proof.guarded import Guarded, outcome, reviewer_for
from tests.proof.queries import SCALE, SEED
from tests.support.database import Answer, ask, load

EXTREMES = {
    "tiny TINYINT": ("-128", "0", "127"),
    "whole INT": ("-2147483648", "0", "2147483647"),
    "natural_ INT UNSIGNED": ("0", "1", "4294967295"),
    "big BIGINT": ("-9223372036854775808", "0", "9223372036854775807"),
    "money DECIMAL(10,2)": ("-99999999.99", "0", "0.01"),
    "price DECIMAL(8,2) UNSIGNED": ("999999.99", "0", "0.01"),
    "mass DOUBLE UNSIGNED": ("1e10", "0", "1"),
    "flags BIT(8)": ("255", "0", "65"),
    "older VARCHAR(9) CHARSET utf8mb3": ("'東'", "''", "'a'"),
    "vast DECIMAL(65,0)": ("9" * 65, "0", "-" + "9" * 65),
    "single FLOAT": ("3.4e38", "0", "-1e-38"),
    "real_ DOUBLE": ("1.7e308", "0", "-1e-308"),
    "word VARCHAR(20)": ("'('", "''", "'😀 1e999'"),
    "latin VARCHAR(20) CHARSET latin1": ("'é'", "'%'", "'2025-13-45'"),
    "wide VARCHAR(9) CHARSET utf16": ("'😀'", "''", "'a'"),
    "bytes VARBINARY(8)": ("X'FF'", "''", "X'00C3'"),
    "choice ENUM('a', '1')": ("'a'", "'1'", "''"),
    "day DATE": ("'0000-00-00'", "'2025-00-00'", "'9999-12-31'"),
    "moment DATETIME(6)": ("'0000-00-00'", "'0000-01-01'", "'9999-12-31 23:59:59.999999'"),
    "stamp TIMESTAMP NULL": ("'0000-00-00'", "'1970-01-02'", "'2038-01-18'"),
    "span TIME": ("'-838:59:59'", "'00:00:00'", "'838:59:59'"),
    "era YEAR": ("0", "1901", "2155"),
    "doc JSON": ("'\"😀\"'", "'[1e308]'", "'null'"),
}
NAMES = [column.split()[0] for column in EXTREMES]
CONSTANTS = [
    "NULL",
    "0",
    "7",
    "-7",
    "99999",
    "2.5",
    "1e300",
    "'7'",
    "'-2.5'",
    "'x'",
    "'$.a'",
    "'2025-02-28'",
    "'9999-12-31'",
    "'10:00'",
    "NOW()",
    "'é😀'",
    "X'FF'",
    "_latin1'é'",
    "'é' COLLATE utf8mb4_bin",
    "_utf16'12'",
    "X'61'",
]
NESTED = ["whole + 1", "-natural_", "money / 3", "YEAR(day)", "NULLIF(whole, 0)", "IF(tiny, day, word)", "FROM_UNIXTIME(big)", "CURDATE() - INTERVAL tiny DAY", "DATE_FORMAT(NOW(), '%Y-%m-01')", "DATE_FORMAT(day, '%Y')", "DATE(moment)", "doc->>'$'", "CONCAT('😀', whole)", "IF(tiny, 'é😀', 'a')", "CONCAT(latin, word)"]  # fmt: skip
SUITED = {
    "'12'": ["word", "latin", "older", "bytes", "flags", "doc->>'$'", "choice", "'x'", "'%Y-%m'"],
    "2": ["tiny", "whole", "natural_", "money", "price", "single", "era", "7", "'7'"],
    "TIMESTAMP '2025-01-31 10:00:00'": ["day", "moment", "stamp", "NOW()", "'2025-02-28'", "FROM_UNIXTIME(big)"],
    "CAST('[1]' AS JSON)": ["doc"],
    "'$'": ["'$.a'", "'$[0]'"],
}
# Strings, what makes more of them, what does so but can fail, and what converts one to another's character set.
STRINGS = ["word", "latin", "older", "wide", "bytes", "flags", "whole", "doc->>'$'", "CHARSET(word)", "MONTHNAME(day)", "word COLLATE utf8mb4_bin", "'é😀'", "'a'", "'$.a'", "X'61'", "X'FF'", "N'é'", "N'😀'", "_latin1'a'", "_utf8mb4'😀'", "_ascii'é'", "_utf16'ab'"]  # fmt: skip
MAKING = ["IF(tiny, {}, NULL)", "COALESCE({}, {})", "CONCAT({}, {})", "LEFT({}, 1)", "REPLACE({}, 'a', {})", "NULLIF({}, {})", "TRIM({} FROM {})", "DATE_FORMAT(day, {})"]  # fmt: skip
STORED = [*MAKING, "CONVERT({} USING latin1)", "CAST({} AS CHAR)", "LPAD({}, 5, {})", "SOUNDEX({})", "MAKE_SET(3, {}, {})"]  # fmt: skip
CONVERTING = ["{} = {}", "{} LIKE {}", "LOCATE({}, {})", "({}, 1) = ({}, 1)", "CONCAT({}, {})", "JSON_EXTRACT(doc, {})"]


@pytest.fixture(scope="module")
def extremes(mysql, connection):
    chooser = random.Random(0)
    table = [
        *zip(*EXTREMES.values(), strict=True),
        *([chooser.choice(values) for values in EXTREMES.values()] for _ in range(40)),
    ]
    inserted = ", ".join(f"(1, {', '.join(row)})" for row in table)
    script = (
        f"SET sql_mode = ''; CREATE TABLE edge (tenant INT, {', '.join(EXTREMES)}); INSERT INTO edge VALUES {inserted}"
    )
    load(mysql, script, "totality")
    policy = {
        "tables": {"totality.edge": {"tenant": "tenant"}},
        "roles": {"r": {"tables": {"totality.edge": {"public": NAMES}}}},
    }
    return Guarded(connection, reviewer_for(connection, policy, "totality"), Principal("caller", "r", (1,)), "totality")


def sampled_calls(rounds):
    chooser = random.Random(SEED)

    def argument(ordinary):
        return f"({chooser.choice(SUITED[ordinary] if chooser.random() < 0.6 else NAMES + CONSTANTS + NESTED)})"

    return dict.fromkeys(call for _ in range(rounds * SCALE) for call in calls(argument))


def test_what_is_not_guarded_is_total(extremes):
    comparisons = [" ".join(words) for words in product(NAMES, ("<", "LIKE", "-"), NAMES + CONSTANTS + NESTED)]
    unguarded, faults = 0, []
    # These fail if a result is unsigned, or larger, than its type says.
    arithmetic = [form.format(call) for call in sampled_calls(4) for form in ("0 - ({})", "({}) * 99999999999999")]
    for call in [*sampled_calls(20), *comparisons, *arithmetic]:
        try:
            if "_ok" in extremes.review(f"SELECT 1 FROM edge WHERE ({call}) IS NULL").sql:
                continue
        except Refusal:
            continue
        unguarded += 1
        problem = _problem(extremes, call, "TRUE")
        if problem and problem != _problem(extremes, call, "tenant = 0"):  # else it does not depend on any row
            faults.append(f"{call}: {problem}")
    assert not faults, "\n".join(sorted(faults))
    assert unguarded > 1000


def _problem(extremes, call, rows):
    answer = ask(extremes.connection, f"SELECT ({call}) IS NULL, LENGTH({call}) FROM totality.edge WHERE {rows}")
    return {code for code, _ in extremes.warnings()} if isinstance(answer, Answer) else {answer.code}


def bound(extremes, sql):
    session = extremes.session
    query = parse_query(sql, scan(sql), session.settings).query
    return bind(query, sql, extremes.reviewer.catalog.view("r"), session, ()).query


def _falsehoods(claimed):
    """Conditions that hold for no value `v` of the type."""
    if claimed.family in NUMBERS:
        yield from ["v < 0"] * claimed.natural + ["v = 0"] * claimed.nonzero
        yield f"ABS(v + 0e0) > 1e{min(claimed.size, 308)} AND {claimed.size} < 309"
    elif claimed.family is Family.BINARY:
        yield "CHARSET(v) <> 'binary'"
    elif claimed.family is Family.TEXT:
        beyond_ascii = "LENGTH(CONVERT(v USING utf8mb4)) > CHAR_LENGTH(CONVERT(v USING utf8mb4))"
        yield beyond_ascii if claimed.ascii else "CHARSET(v) = 'binary' AND v <> ''"
        if claimed.collation:
            yield f"CHARSET(v) NOT IN ('{charset_of(claimed.collation)}', 'utf8mb4')"


def test_a_value_has_the_type_that_it_is_given(extremes):
    signed = [*(f"EXTRACT({unit} FROM span)" for unit in UNITS), "PERIOD_DIFF(200001, 200101)", "INTERVAL(NULL, 1)"]
    compared, faults = 0, []
    for call in [*sampled_calls(10), *signed]:
        try:
            tests = list(_falsehoods(bound(extremes, f"SELECT {call} FROM edge").outputs[0].expr.type))
        except Refusal:
            continue
        stored = f"(SELECT {call} AS v FROM totality.edge LIMIT 99) d"
        answer = ask(extremes.connection, f"SELECT 1 FROM {stored} WHERE v IS NOT NULL AND ({' OR '.join(tests)})")
        if isinstance(answer, Answer):
            compared += 1
            faults += [f"{call}: {tests}"] * bool(answer.rows)
    assert not faults, "\n".join(faults)
    assert compared > 1000


@pytest.mark.parametrize("collation", ["utf8mb4_0900_ai_ci", "utf8mb3_general_ci", "latin1_swedish_ci", "binary"])
def test_no_string_is_converted_without_a_guard_where_that_can_fail(extremes, mysql, collation):
    chooser = random.Random(f"{SEED}/{collation}")

    def call(forms, *more):
        form = chooser.choice(forms)
        return form.format(*(f"({chooser.choice([chooser.choice(STRINGS), *more])})" for _ in range(form.count("{}"))))

    tests = [(form.format(left, right), "1") for form in CONVERTING for left in STRINGS[:4] for right in STRINGS]
    tests += [(f"older = IF(tiny, {constant}, NULL)", "1") for constant in STRINGS]
    tests += [(call(CONVERTING, call(MAKING), "v"), call(STORED)) for _ in range(600 * SCALE)]
    with mysql.connect(database="totality") as connection:
        ask(connection, f"SET collation_connection = '{collation}'")
        caller = Guarded(connection, extremes.reviewer, extremes.session.principal, "totality")
        caller.session.settings = replace(caller.session.settings, collation=collation)
        unguarded, faults = 0, []
        for test, value in tests:
            source = f"FROM edge, (SELECT {value} AS v FROM edge LIMIT 4) d WHERE"
            try:
                if bound(caller, f"SELECT 1 {source} ({test}) IS NULL").where[0].fails:
                    continue
            except Refusal:
                continue
            unguarded += 1
            others = f"SELECT HEX(v) {source} TRUE", f"SELECT HEX({test}) {source} tenant = 0"
            if not isinstance(answer := ask(connection, f"SELECT HEX({test}) {source} TRUE"), Answer):
                depends_on_row = all(isinstance(ask(connection, sql), Answer) for sql in others)
                faults += [f"{test}, where v is {value}: {answer}"] * depends_on_row
    assert not faults, "\n".join(faults)
    assert unguarded > 150


def test_every_function_gives_mysqls_own_answer(extremes, mysql):
    compared, wrong = 0, []
    with (
        mysql.connect(database="totality", collation="utf8mb4_0900_ai_ci", conv={}, use_unicode=False) as direct,
        mysql.connect(collation="utf8mb4_0900_ai_ci", conv={}, use_unicode=False) as raw,
    ):
        guarded = Guarded(raw, extremes.reviewer, extremes.session.principal, "totality")
        for each in (direct, raw):
            ask(each, "SET timestamp = 1750000000")
        for call in sampled_calls(3):
            sql = f"SELECT {call} FROM edge"
            expected, got = ask(direct, sql), guarded.ask(sql)
            if isinstance(expected, Answer) and call != "RAND()" and not getattr(got, "reason", None):
                compared += 1
                wrong += [f"{sql}\n  got {str(got)[:200]}\n  expected {str(expected)[:200]}"] * (
                    outcome(got) != outcome(expected)
                )
    assert not wrong, "\n".join(wrong)
    assert compared > 400

"""An expression that is left without a guard can neither fail nor warn, whatever the row holds."""

import random
from itertools import product

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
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
]
NESTED = ["whole + 1", "-natural_", "money / 3", "YEAR(day)", "NULLIF(whole, 0)", "IF(tiny, day, word)", "FROM_UNIXTIME(big)", "CURDATE() - INTERVAL tiny DAY", "DATE_FORMAT(NOW(), '%Y-%m-01')", "DATE_FORMAT(day, '%Y')", "DATE(moment)", "doc->>'$'", "CONCAT('😀', whole)", "IF(tiny, 'é😀', 'a')", "CONCAT(latin, word)"]  # fmt: skip
SUITED = {
    "'12'": ["word", "latin", "older", "bytes", "flags", "doc->>'$'", "choice", "'x'", "'%Y-%m'"],
    "2": ["tiny", "whole", "natural_", "money", "price", "single", "era", "7", "'7'"],
    "TIMESTAMP '2025-01-31 10:00:00'": ["day", "moment", "stamp", "NOW()", "'2025-02-28'", "FROM_UNIXTIME(big)"],
    "CAST('[1]' AS JSON)": ["doc"],
    "'$'": ["'$.a'", "'$[0]'"],
}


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

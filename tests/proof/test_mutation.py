"""A forbidden column or function, put in the place of any operand of an allowed query, is always refused."""

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.sql.keywords import RESERVED
from sqlweir_policy.sql.scan import Kind, scan
from tests.proof.guarded import is_excused
from tests.proof.queries import SCALE, Generator
from tests.proof.statements import ALLOWED
from tests.proof.worlds import COLUMNS

_STAFF_COLUMNS = ("id", "name", "team_id", "boss_id")


def mutants(sql, columns, replace):
    """Each use of one of the columns in turn, with its qualifier; `replace` gets that qualifier."""
    lexemes = scan(sql)
    for index, lexeme in enumerate(lexemes):
        before = lexemes[index - 1]
        is_alias = (
            before.key == "AS" or before.key == ")" or (before.kind is not Kind.SYMBOL and before.key not in RESERVED)
        )
        if lexeme.text in columns and lexeme.kind in (Kind.WORD, Kind.NAME) and not is_alias:
            start = lexemes[index - 2].start if before.key == "." else lexeme.start
            yield sql[:start] + replace(sql[start : lexeme.start]) + sql[lexeme.end :]


def accepted(caller, statements):
    for sql in statements:
        try:
            caller.review(sql)
        except Refusal:
            continue
        yield sql


@pytest.mark.parametrize(
    "forbidden", ["{}secret", "{}kind", "SLEEP({}id)", "(SELECT secret FROM direct LIMIT 1)", "@@datadir", "@x"]
)
def test_generated_queries(every_layout, forbidden):
    caller, generator, tried = every_layout[0].a, Generator(f"mutation/{forbidden}"), []
    for _ in range(40 * SCALE):
        sql = generator.statement()
        if sql.startswith("WITH"):  # an unused CTE is dropped unread
            continue
        if any(accepted(caller, [sql])):
            tried += mutants(sql, COLUMNS, forbidden.format)
        else:
            assert is_excused(caller.ask(sql)), sql
    assert len(tried) > 200
    assert list(accepted(caller, tried)) == []


@pytest.mark.parametrize(
    "forbidden",
    ["{}secret", "({}pay + 0)", "({}age + 0)", "MAX({}pay)", "(SELECT pay FROM staff LIMIT 1)", "BENCHMARK(1, 1)"],
)
def test_written_queries(company, forbidden):
    tried = [
        mutant
        for case in ALLOWED
        if "unused" not in case.sql
        for mutant in mutants(case.sql, _STAFF_COLUMNS, forbidden.format)
    ]
    assert len(tried) > 200
    assert list(accepted(company.caller(), tried)) == []

"""The scanner, by itself and against MySQL's."""

from contextlib import contextmanager, suppress

from sqlweir_policy.catalog.schema import quote_name
from sqlweir_policy.errors import Refusal
from sqlweir_policy.sql.literals import quote_text
from sqlweir_policy.sql.scan import Kind, scan
from tests.fuzz.target import Target, splice_words
from tests.proof.company import Company, create
from tests.proof.guarded import bag
from tests.proof.statements import CASES
from tests.support.database import Answer, ask, create_reader, rows

_CONSTANTS = [
    r"""'a''b\n\%' "c""d", N'é', _latin1'é', _binary 0x41""",
    "1.e1, .5, 1e-2, 1.50, 0x1F, x'1f', 0b10, b'10', 007",
    "1--1, 2 -- c\n, 3 # c\n, 4 /* c */ + 5;",
    "1e1a, 2 `a``b`, 3 'c', 4 4$d, 5 é",
    "1<=>1, 1<<2, 1&&0, !1, ~0, 1<>2, 3%2, 1^2",
    "d.1a, d . `b` FROM (SELECT 1 1a, 2 b) d",
    "1 NOT BETWEEN 0 AND 2 IS NOT TRUE, 'a' LIKE 'b' ESCAPE '|', 1 MEMBER OF ('[1]')",
    "CASE 1 WHEN 1 THEN NULL ELSE BINARY 'a' END, _utf16'ab' COLLATE utf16_bin x",
    "DATE '2024-01-31' + INTERVAL 1 MONTH, INTERVAL (2) DAY + '2024-1-1', -+1 DIV 2",
    """j->'$[0]' 'a', j->>'$' b FROM (SELECT CAST('[1]' AS JSON) j) d""",
    "CAST(1 AS CHAR(2)), CONVERT('a' USING latin1), TRIM(BOTH 'a' FROM 'ab')",
    "(1, 2) IN (VALUES ROW(1, 2)), 1 = ANY (SELECT 1 UNION (SELECT 2 LIMIT 1))",
    "a b, COUNT(*), SUM(a) OVER (ORDER BY a) FROM (SELECT 1 a) d GROUP BY 1 HAVING b",
    "* FROM (SELECT 1 a) x NATURAL LEFT JOIN (SELECT 2 a, 3) y WHERE EXISTS (SELECT a)",
]


@contextmanager
def lexemes(_):
    yield Target(_check_lexemes, [text.encode() for text in (*_CONSTANTS, *(case.sql for case in CASES))], splice_words)


def _check_lexemes(data):
    text = data.decode(errors="surrogateescape")
    for ansi_quotes in (False, True):
        try:
            found = scan(text, ansi_quotes=ansi_quotes)
        except Refusal:
            continue
        end = 0
        for lexeme in found:
            assert end <= lexeme.start and len(scan(text[end : lexeme.start] + "\n")) == 1, "a word was skipped"
            end = lexeme.end
            if quote := {Kind.STRING: quote_text, Kind.NAME: quote_name}.get(lexeme.kind):
                with suppress(Refusal):  # a name in double quotes may hold a NUL
                    assert [each.text for each in scan(quote(lexeme.text))] == [lexeme.text, ""]
        assert end == len(text)


@contextmanager
def constants(mysql):
    """A select list that review accepts has MySQL's own answer. It runs under an account without grants."""
    create(mysql)
    with create_reader(mysql).connect(collation="utf8mb4_0900_ai_ci", use_unicode=False, conv={}) as connection:
        with mysql.connect() as reading:
            caller = Company(reading).caller()
        rows(connection, "SET max_execution_time = 1000")

        def check(data):
            text = "SELECT " + data.decode(errors="ignore")  # MySQL fails to make a label of stray bytes
            try:
                checked = caller.review(text)
            except Refusal:
                return
            if checked.shape.volatile or checked.shape.tables:
                return
            ours = ask(connection, checked.sql)
            if isinstance(ours, Answer):
                expected = ask(connection, text)
                assert isinstance(expected, Answer) and bag(ours) == bag(expected), (text, ours, expected)
                assert tuple(column.label for column in checked.shape.columns) == expected.labels, text

        for text in _CONSTANTS:
            caller.review(f"SELECT {text}")  # a seed that is refused would test nothing
        yield Target(check, [text.encode() for text in _CONSTANTS], splice_words)

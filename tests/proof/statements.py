"""Reads the files in `cases`: one statement a line, under headings.

== as ROLE            the role for what follows
== same               the answer is the oracle's; `A => B` compares A with the oracle's answer to B;
                      `++ text` expects a notice with that text, and a bare `++` expects none
== refused REASON     `!! text` expects that text in the message
"""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    role: str
    reason: str | None
    sql: str
    reference: str
    notice: str | None
    advice: str


def _read(path):
    role, reason = "analyst", None
    for line in path.read_text(encoding="utf-8").splitlines():
        match line.split():
            case [] | ["--", *_]:
                pass
            case ["==", "as", role]:
                pass
            case ["==", "same"]:
                reason = None
            case ["==", "refused", reason]:
                pass
            case _:
                line, _, advice = line.partition(" !! ")
                line, has_notice, notice = line.partition(" ++")
                sql, _, reference = line.partition(" => ")
                yield Case(role, reason, sql, reference or sql, notice.strip() if has_notice else None, advice)


CASES = [case for path in sorted((Path(__file__).parent / "cases").glob("*.sql")) for case in _read(path)]
ALLOWED = [case for case in CASES if not case.reason]
REFUSED = [case for case in CASES if case.reason]

"""A transaction's savepoints. Nothing is ever written, so only their names need keeping."""

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import Savepoint

MAX_SAVEPOINTS = 10_000


class Savepoints:
    def __init__(self) -> None:
        self._names: dict[str, None] = {}  # oldest first

    def __len__(self) -> int:
        return len(self._names)

    def clear(self) -> None:
        self._names.clear()

    def apply(self, savepoint: Savepoint) -> None:
        name = fold(savepoint.name)
        if savepoint.action == "SET":
            self._names.pop(name, None)
            if len(self._names) >= MAX_SAVEPOINTS:
                raise Refusal(Reason.LIMIT, f"There are {MAX_SAVEPOINTS:,} savepoints. Release some, or COMMIT.")
        elif name not in self._names:
            advice = f"SAVEPOINT {savepoint.name} does not exist. Set it inside a transaction first."
            raise Refusal(Reason.SQL_ERROR, advice, 1305, "42000")
        while name in self._names:
            self._names.popitem()
        if savepoint.action != "RELEASE":
            self._names[name] = None

"""A rate for each user, and slots for each tenant. Both tables are bounded by the accounts."""

from collections import defaultdict

from sqlweir_policy.budget import Budget
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.slots import Slots

_SECOND_NS = 1_000_000_000
# A tool that reads table after table is slowed to the default rate rather than failed; a flood is refused.
_LONGEST_PAUSE_MS = 10


class Quotas:
    def __init__(self) -> None:
        self._paid_until: dict[str, int] = {}
        self._slots: defaultdict[object, Slots] = defaultdict(Slots)

    def charge(self, subject: str, budget: Budget, now: int) -> int:
        """How many nanoseconds the statement must wait to keep to the rate. A second's worth may come at once."""
        paid_until = max(self._paid_until.get(subject, 0), now) + _SECOND_NS // budget.queries_per_second
        pause = paid_until - _SECOND_NS - now
        if pause > 0 and pause > min(_LONGEST_PAUSE_MS, budget.queue_ms) * 1_000_000:
            rate = budget.queries_per_second
            raise Refusal(Reason.BUSY, f"You are over your {rate:,} statements a second. Wait, then send it again.")
        self._paid_until[subject] = paid_until
        return pause if pause > 0 else 0

    def slots(self, principal: Principal) -> Slots:
        return self._slots[principal.tenants or principal.subject]

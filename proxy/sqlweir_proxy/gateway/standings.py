"""Whether a principal has access at this moment, and under which budget. Asking again is one look-up."""

from msgspec import Struct

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.identity import Access, lane_of, user_key
from sqlweir_proxy.state.valkey import Unreachable

CAPACITY = 20_000


class Standing(Struct, frozen=True, gc=False):
    user: str  # whose rate is charged
    lane: str  # whose slots are taken
    budget: Budget  # before it is known which source a statement reads


class Standings(dict[Principal, Standing]):
    """Looking up a principal without access raises a refusal. It must be cleared whenever `access` has changed."""

    def __init__(self, access: Access, catalog: Catalog) -> None:
        self._access = access
        self._catalog = catalog

    def __missing__(self, principal: Principal) -> Standing:
        if problem := self._access.bars(principal):
            raise Refusal(Reason.ACCESS, problem)
        if not self._access.is_current:
            raise Unreachable("the revocations are not known")
        if len(self) >= CAPACITY:
            self.clear()
        standing = self[principal] = Standing(
            user_key(principal), lane_of(principal), self._catalog.usual_budget(principal)
        )
        return standing

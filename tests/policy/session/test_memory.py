"""After a reload nothing keeps the former catalog, and no garbage collection is needed to free it."""

import gc
import sys

from msgspec.structs import replace

from sqlweir_policy.review import Reviewer
from sqlweir_policy.spec import overview


def test_what_was_derived_from_a_catalog_goes_with_it(catalog, connect):
    def use():
        copy, local = replace(catalog, _views={}, _offered={}), connect()
        local.view, reviewer = copy.view("clerk"), Reviewer(copy)
        local.session.use("session_whole", local.view)
        assert local.ask("SHOW TABLE STATUS").rows and overview(copy, local.session.principal).tables
        reviewer.review("SELECT name FROM people JOIN visits ON person_id = people.id", local.session)
        reviewer.review("SELECT column_name FROM information_schema.columns WHERE table_name = 'old'", local.session)
        gc.collect()  # of the statements' trees; the rest could be frozen by now
        return local.view.tables

    gc.disable()
    try:
        tables, unshared = use(), {}
        assert sys.getrefcount(tables) == sys.getrefcount(unshared)
    finally:
        gc.enable()

"""The demo's shop, for tests that need a realistic database."""

import tomllib

from sqlweir_proxy.demo.shop import shop_policy

# No limit of time or rate that a loaded machine could run into.
UNHURRIED = {
    **dict.fromkeys(["queue_ms", "connect_ms", "plan_ms", "execute_ms", "total_ms"], 600_000),
    "queries_per_second": 1_000_000,
    "concurrency": 64,
}


def shop_config(database):
    """For `serve`, on a database that `load_shop` filled. Its users are acme and globex."""
    config = tomllib.loads(shop_policy(database))
    config["roles"]["analyst"]["budget"] = dict(UNHURRIED)
    return config

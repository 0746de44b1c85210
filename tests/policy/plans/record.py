"""Record the plans of cases.sql again: `python -m tests.policy.plans.record 8.0 8.4 9`."""

import json
import os
import sys

from sqlweir_proxy.demo.launcher import run_mysql
from tests.policy.plans import FOLDER, explain_cases

# Half of a plan's bytes, and never read. The live test sees whole plans.
BULK = ("cost_info", "used_columns", "possible_keys", "key_length")


def record(series):
    os.environ["SQLWEIR_MYSQL_VERSION"] = series
    with run_mysql() as mysql:
        version, plans = explain_cases(mysql)
    for older in FOLDER.glob(f"mysql-{series}.*.jsonl"):
        older.unlink()
    lines = [
        json.dumps([sql, json.loads(plan, object_hook=_trim)], separators=(",", ":")) for sql, plan in plans.items()
    ]
    (FOLDER / f"mysql-{version}.jsonl").write_text("\n".join(lines) + "\n")
    print(f"Recorded {len(lines)} plans of MySQL {version}")


def _trim(part):
    return {key: value for key, value in part.items() if key not in BULK}


if __name__ == "__main__":
    for series in sys.argv[1:] or ("8.0", "8.4", "9"):
        record(series)

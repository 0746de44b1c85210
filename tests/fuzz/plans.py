"""The EXPLAIN reader and the walk over its plan."""

from contextlib import contextmanager

from sqlweir_policy.budget import Budget
from sqlweir_policy.plan.admit import Verdict, admit
from tests.fuzz.target import Target, splice_json
from tests.policy.test_admit import CASES, RECORDINGS, checked

_TIGHT = Budget(max_scan_rows=100, max_examined_rows=100)


@contextmanager
def plans(_):
    queries = [(checked(case), checked(case, _TIGHT)) for case in CASES.values()]

    def check(data):
        roomy, tight = (admit(data, query) for query in queries[len(data) % len(queries)])
        for admission in (roomy, tight):
            assert (admission.refusal is None) == (admission.verdict is Verdict.ALLOW and not admission.probe)
        assert tight.refusal or not roomy.refusal, "a smaller budget allows more"

    seeds = {plan.encode() for recording in RECORDINGS.values() for plan in recording.values()}
    yield Target(check, sorted(seeds), splice_json)

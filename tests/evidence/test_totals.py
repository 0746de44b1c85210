import subprocess
import sys

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from sqlweir_proxy.monitor.totals import Totals


def figures(statements, last_record):
    counter = CounterMetricFamily("sqlweir_statements", "", labels=["verdict"])
    counter.add_metric(["allowed"], statements)
    return [counter, GaugeMetricFamily("sqlweir_workers", "", 1), GaugeMetricFamily("sqlweir_audit_last_record", "", last_record)]  # fmt: skip


def summed(pooling, metrics):
    pooling.add_others_to(metrics)
    return [metric.samples[0].value for metric in metrics]


def test_workers_add_up_and_no_counter_goes_back(tmp_path):
    one, two = Totals(tmp_path), Totals(tmp_path)
    two.publish(figures(5, 7))
    assert summed(one, figures(10, 15)) == [15, 2, 15]
    assert summed(two, figures(5, 7)) == [15, 2, 15]


def test_a_dead_workers_counters_stay_and_its_gauges_go(tmp_path):
    Totals(tmp_path).publish(figures(5, 7))
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        next(tmp_path.iterdir()).rename(tmp_path / f"{dead.pid}.0.metrics")
    assert summed(Totals(tmp_path), figures(10, 15)) == [15, 1, 15]

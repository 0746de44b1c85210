"""Fuzz each target with atheris, and the HTTP API with schemathesis. An input that fails is saved, and the exit is 1."""

import argparse
import multiprocessing
import subprocess
import sys
import zlib
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["sqlweir_policy", "sqlweir_proxy.wire", "tests.fuzz"]):
    from sqlweir_proxy.demo.launcher import run_mysql
    from tests.fuzz.fronts import USER, running_proxy
    from tests.fuzz.targets import TARGETS
    from tests.support.proxy import PASSWORD

FINDINGS = Path(".fuzz")
OPENAPI = "openapi"
OPTIONS = ["-rss_limit_mb=1500", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]
# A question that fits the schema may still be refused, and a job keeps its status after DELETE.
UNCHECKED = "positive_data_acceptance,use_after_free"


def fuzz(name, mysql, seconds):
    with TARGETS[name](mysql) as target, TemporaryDirectory() as corpus:
        saved = [path.read_bytes() for path in FINDINGS.glob(f"{name}-*")]
        for number, seed in enumerate(target.seeds + saved):
            Path(corpus, str(number)).write_bytes(seed)
        longest = 2 * max(map(len, target.seeds))
        options = [f"-max_total_time={seconds}", f"-max_len={longest}", f"-artifact_prefix={FINDINGS / name}-"]
        # libFuzzer ends its process without any cleaning up.
        child = multiprocessing.get_context("fork").Process(target=_run, args=(name, target, [corpus, *options]))
        child.start()
        child.join()
    return child.exitcode == 0


def _run(name, target, arguments):
    def check(data):
        try:
            target.check(data)
        except Exception:
            (FINDINGS / f"{name}-{zlib.crc32(data):08x}").write_bytes(data)
            raise

    def mutate(data, longest, seed):
        chance = Random(seed)
        if target.splice and chance.random() < 0.6:
            return target.splice(data, chance.choice(target.seeds), chance)[:longest]
        return atheris.Mutate(data, longest)

    atheris.Setup([name, *arguments, *OPTIONS], check, custom_mutator=mutate)
    atheris.Fuzz()


def fuzz_openapi(mysql, seconds):
    with running_proxy(mysql) as (proxy, check_log):
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{proxy.url}/v1/openapi.json"]
        options = [f"--auth={USER}:{PASSWORD}", f"--exclude-checks={UNCHECKED}", f"--max-time={seconds}"]
        done = subprocess.run([*command, *options], cwd=FINDINGS)
        check_log()
    return done.returncode == 0


def main():
    names = [*TARGETS, OPENAPI]
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seconds", type=int, default=45, help="for each target (default: %(default)s)")
    arguments = parser.parse_args()
    FINDINGS.mkdir(exist_ok=True)
    failed = []
    with run_mysql() as mysql:
        for name in arguments.only:
            print(f"== {name}", flush=True)
            if not (
                fuzz_openapi(mysql, arguments.seconds) if name == OPENAPI else fuzz(name, mysql, arguments.seconds)
            ):
                failed.append(name)
    sys.exit(
        f"Failed: {', '.join(failed)}. The inputs are in {FINDINGS}, and are tried first next time." if failed else 0
    )


main()

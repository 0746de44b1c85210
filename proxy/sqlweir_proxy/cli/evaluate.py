"""Compare direct prompting, retry with feedback and constrained decoding on a Spider-format folder.

The folder holds dev.json and database/NAME/NAME.sqlite, as Spider is published, or else queries.jsonl (db, question,
sql) and db/NAME.sql.gz for MySQL. Column policies are derived from the gold queries, unless policies.jsonl (db, role,
grants) gives them. The databases are loaded into a private MySQL.
The model's replies are kept in the log, and the same command goes on where it was stopped.

example:
  sqlweir evaluate spider --model HuggingFaceTB/SmolLM2-360M-Instruct --log spider.jsonl
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from sqlweir_policy.decode.doubt import THRESHOLD
from sqlweir_proxy.ask.choose import DEFAULT_MODEL, add_model_arguments, endpoint_model, local_model
from sqlweir_proxy.ask.model import Model, ModelError
from sqlweir_proxy.cli.common import CommandError, counted
from sqlweir_proxy.demo.install import LaunchError
from sqlweir_proxy.demo.launcher import run_mysql
from sqlweir_proxy.evaluation.corpus import Corpus, CorpusError
from sqlweir_proxy.evaluation.report import best_threshold, report
from sqlweir_proxy.evaluation.trials import Evaluation, Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    add_model_arguments(parser)
    for option, default, about in (
        ("--questions", 200, "at least this many are reported on"),
        ("--calibration", 48, "at least this many, of other databases, set the refusal's threshold"),
        ("--per-database", 16, "at most this many questions of each"),
        ("--seed", 0, "for the choice of databases, roles and questions"),
    ):
        parser.add_argument(option, type=int, default=default, metavar="N", help=f"{about} (default: %(default)s)")
    parser.add_argument(
        "--log", type=Path, default=Path("evaluation.jsonl"), metavar="FILE", help="default: %(default)s"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.questions < 1 or arguments.per_database < 1 or arguments.calibration < 0:
        raise CommandError("--questions and --per-database take at least 1, and --calibration at least 0.")
    name = arguments.model or arguments.endpoint or DEFAULT_MODEL
    try:
        corpus = Corpus(arguments.folder)
        settings = corpus.settings(arguments.seed)
        with run_mysql("--lower-case-table-names=1") as mysql:  # Spider's names are spelled in any case
            evaluation = Evaluation(corpus, mysql, name, _models(arguments), arguments.log)
            held_out = _collected(evaluation.trials(settings, arguments.calibration, arguments.per_database))
            trials = _collected(evaluation.trials(settings, arguments.questions, arguments.per_database))
    except (CorpusError, ModelError, LaunchError) as error:
        raise CommandError(str(error)) from None
    if not trials:
        raise CommandError("No question is left to report on. Lower --calibration, or check that the gold queries run.")
    databases = counted(len({trial.replies.setting for trial in trials}), "database")
    print(f"{name}: {counted(len(trials), 'question')} on {databases}; {len(held_out)} others set the threshold.\n")
    print(*report(trials, best_threshold(held_out) if held_out else THRESHOLD), sep="\n")
    return 0


def _models(arguments: argparse.Namespace) -> Callable[[], Model]:
    """One for each database. Nothing is loaded if the log holds every reply."""
    load = cache(lambda: local_model(arguments))

    def batched() -> Model:
        local = load()
        from sqlweir_proxy.evaluation.batching import BatchedModel

        return BatchedModel(local)

    @cache
    def served() -> Model:
        if not (model := endpoint_model(arguments)).grammar_format:
            raise ModelError(f"{arguments.endpoint} takes no grammar, so there is nothing to compare.")
        return model

    return served if arguments.endpoint else batched


def _collected(batches: Iterator[list[Trial]]) -> list[Trial]:
    trials: list[Trial] = []
    for batch in filter(None, batches):
        trials += batch
        print(f"{batch[0].replies.setting}: {counted(len(batch), 'question')}", file=sys.stderr)
    return trials

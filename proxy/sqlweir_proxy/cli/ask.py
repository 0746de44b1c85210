"""Have a model answer a question in words, through a running proxy.

The model writes a spec where one of your datasets fits, and SQL otherwise, held to what you may use. It is shown the
question and the catalog, and never a result. The exit status is 1 if there is no answer.

example:
  SQLWEIR_PASSWORD=demo sqlweir ask --user acme "How many orders are there for each status?"
"""

import argparse
import sys

import httpx2

from sqlweir_policy.decode.doubt import THRESHOLD
from sqlweir_policy.decode.export import split_names
from sqlweir_proxy.ask.asking import Asking, Terms, Unanswered
from sqlweir_proxy.ask.choose import add_model_arguments, endpoint_model, local_model
from sqlweir_proxy.ask.model import ModelError
from sqlweir_proxy.ask.printing import answer_lines, printable
from sqlweir_proxy.cli.common import CommandError
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.client import ProxyError, add_login_arguments, client_options, reaching

MAX_QUESTION = 2000
MAX_RETRIES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", metavar="QUESTION", nargs="+")
    add_login_arguments(parser)
    add_model_arguments(parser)
    parser.add_argument("--form", choices=("sql", "spec"), help="default: whichever fits")
    parser.add_argument("--tables", type=split_names, default=[], metavar="A,B", help="default: picked by the question")
    parser.add_argument("--retries", type=int, default=3, metavar="N", help="after a refusal (default: %(default)s)")
    parser.add_argument(
        "--threshold",
        type=float,
        default=THRESHOLD,
        metavar="P",
        help="decline if the model gave less than this to the names that it was allowed (default: %(default)s)",
    )
    parser.add_argument("--max-tokens", type=int, default=512, metavar="N", help="of a reply (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    question = " ".join(arguments.question).encode(errors="replace").decode().strip()
    if not 0 < len(question) <= MAX_QUESTION:
        raise CommandError(f"Give a question of 1 to {MAX_QUESTION:,} characters.")
    if not (0 <= arguments.retries <= MAX_RETRIES and 0 <= arguments.threshold <= 1 and arguments.max_tokens > 0):
        raise CommandError(f"--retries takes 0 to {MAX_RETRIES}, --threshold 0 to 1, and --max-tokens at least 1.")
    terms = Terms(arguments.form, arguments.tables, arguments.retries, arguments.threshold, arguments.max_tokens)
    try:
        with httpx2.Client(**client_options(arguments)) as proxy, reaching(proxy.base_url):
            asking = Asking(proxy, question, terms, lambda text: print(printable(text), file=sys.stderr))
            model = endpoint_model(arguments) if arguments.endpoint else local_model(arguments)
            with progress("Asking the model"):
                answered = asking.answer(model)
    except (ProxyError, ModelError, Unanswered) as error:
        raise CommandError(printable(str(error))) from None
    print(printable(answered.query), "", *answer_lines(answered.answer), sep="\n")
    return 0

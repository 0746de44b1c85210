"""How long a grammar takes to be ready at 200 tables, and a mask at each token. It counts CPU time, of one thread."""

import gc
import random
import statistics
import time

import numpy
from transformers import AutoTokenizer

from sqlweir_policy.decode.export import export
from sqlweir_policy.decode.mask import Mask
from sqlweir_policy.decode.processor import vocabulary_of
from sqlweir_proxy.demo.launcher import run_mysql
from tests.decoding.large import NAMES, large_catalog
from tests.decoding.walking import Language
from tests.models.conftest import MODEL

QUESTIONS = 50
SENTENCES = 4


def main():
    with run_mysql() as mysql, mysql.connect() as connection:
        catalog, session = large_catalog(connection)
    tokenizer, chance = AutoTokenizer.from_pretrained(MODEL), random.Random(0)
    vocabulary = vocabulary_of(tokenizer, len(tokenizer))
    ready, masks = [], []
    gc.freeze()  # or each full collection walks all that torch has imported
    for _ in range(QUESTIONS):
        question = "How many {} are there for each of the {}?".format(*chance.sample(NAMES, 2))
        start = time.thread_time()
        grammar = export(catalog, session, "lark", question=question)
        Mask(vocabulary, grammar)
        ready.append(time.thread_time() - start)
        language = Language(grammar)
        for _ in range(SENTENCES):
            mask, tokens = (
                Mask(vocabulary, grammar),
                tokenizer.encode(language.sentence(chance).encode("ascii", "ignore").decode()),
            )
            for length in range(len(tokens)):
                start = time.thread_time()
                mask.allowed(tokens[:length])
                masks.append(time.thread_time() - start)
    for name, seconds in (("grammar ready", ready), ("mask", masks)):
        median, p99, most = (
            1000 * each for each in (statistics.median(seconds), numpy.quantile(seconds, 0.99), max(seconds))
        )
        print(f"{name}: median {median:.2f} ms, p99 {p99:.2f} ms, longest {most:.2f} ms, of {len(seconds):,}")


main()

"""Setting up fastText: skip-gram's rounds, after each of which the words' changes spread."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenembed.data.ngram_links import NgramLinks, Spreading, link_ngrams
from tokenembed.formats.subwords import Subwords
from tokenembed.text.ngrams import NgramScheme
from tokenembed.training import word2vec
from tokenembed.training.devices import require_memory
from tokenembed.training.job import Arrays, Inputs, Job, Stepper

if TYPE_CHECKING:
    from tokenembed.training.jax_stepper import Learner

_MIN_ROUNDS_PER_EPOCH = 16
_ROUND_LENGTH = 1 << 18  # Four times this costs 0.02 in analogies.
_IDS_PER_WORD = 3  # In a round, so that spreading stays the smaller part of it.
_STIFFNESS = 1 / 30  # Measured on Wikipedia. More damping costs analogies, and far less diverges.


def set_up(inputs: Inputs) -> Job:
    size = len(inputs.vocabulary)
    longest = max(_ROUND_LENGTH, _IDS_PER_WORD * size)
    run = word2vec.plan_run(inputs, min(longest, inputs.corpus.length / _MIN_ROUNDS_PER_EPOCH))
    config = run.config
    assert config.learning_rate and config.negatives
    # Other optimizers are taken to remove a word's whole error whenever they meet it.
    pairs = (config.window + 1) * max(config.negatives, 5)
    speed = min(_STIFFNESS * config.learning_rate * pairs, 1) if config.optimizer == "sgd" else 1
    pace = inputs.warm.pace if inputs.warm else np.ones(size)
    saturation = 1 - np.exp(-speed * run.kept / run.rounds.per_epoch)
    scheme = NgramScheme(config.min_ngram, config.max_ngram, config.buckets)
    links = link_ngrams(inputs.vocabulary.tokens, scheme, saturation, pace)
    require_memory(config, (5 * size + len(links.buckets)) * config.d_model, 0)

    def initial() -> Arrays:
        tables = run.initial()
        return tables | {"moves": np.zeros_like(tables["input"])}

    job = run.job(_stepper(run, links.spreading))
    subwords = functools.partial(_subwords, run=run, links=links, scheme=scheme)
    return dataclasses.replace(job, initial=initial, subwords=subwords)


def _subwords(
    tables: Arrays, run: word2vec.Run, links: NgramLinks, scheme: NgramScheme
) -> Subwords:
    """The n-grams' rows, on top of those of the source if there is one."""
    rows, warm = links.to_rows @ tables["moves"], run.inputs.warm
    if warm is None:
        return Subwords(scheme, links.buckets, rows)
    rows /= run.scale
    old = warm.source.subwords
    if old is None:
        # What the old words' n-grams mean was never trained, so each takes its words' mean.
        old_words = links.to_rows.sign()
        return Subwords(
            scheme, links.buckets, rows + old_words @ warm.vectors / old_words.sum(1)[:, None]
        )
    buckets = np.union1d(old.buckets, links.buckets)
    grown = np.zeros((len(buckets), rows.shape[1]), np.float32)
    grown[np.searchsorted(buckets, old.buckets)] = old.rows
    grown[np.searchsorted(buckets, links.buckets)] += rows
    return Subwords(scheme, buckets, grown)


def _stepper(run: word2vec.Run, links: Spreading) -> Stepper:
    if run.config.backend == "kernel":
        from tokenembed.kernel.spreading import SpreadingStepper

        return SpreadingStepper(run.kernel(), links, run.inputs.pool, run.inputs.threads)
    return run.on_jax(_with_spreading(run.learner(), links))


def _with_spreading(skipgram: "Learner", links: Spreading) -> "Learner":
    from tokenembed.models.fasttext import spread

    def trained(tables: dict[str, Any]) -> dict[str, Any]:
        return {name: table for name, table in tables.items() if name != "moves"}

    def run_round(before: Any, data: Any, constants: Any, axis: str | None) -> Any:
        start = before._replace(tables=trained(before.tables))
        state, losses = skipgram.run_round(start, data, constants[0], axis)
        change = state.tables["input"] - before.tables["input"]
        spread_out = {
            "input": before.tables["input"] + spread(change, constants[1]),
            "moves": before.tables["moves"] + change,
        }
        return state._replace(tables=state.tables | spread_out), losses

    return skipgram._replace(
        init=lambda tables: skipgram.init(trained(tables))._replace(tables=tables),
        run_round=run_round,
        constants=(skipgram.constants, links),
    )

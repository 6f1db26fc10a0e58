"""Fit the weights of core/search/ranking.py, and see how they do on chats left out of the fit.

    python -m benchmarks.recall_weights FOLDER... [--cross-validate]

The folders are those of benchmarks/recall.py. It searches for every question, notes the signals of
the hits, and prints the weights under which the evidence is likeliest (softmax regression). Which
hits the rerankers read depends on the weights, so run it again after a large change.
"""

import argparse
import asyncio
import random
import re
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.recall import SETTINGS, first_evidence, questions_of, report, rows_of
from talaria.config.loading import Config
from talaria.core.search import ranking, reranking, search
from talaria.core.search.store import history
from talaria.core.search.transfer import import_records, read_records
from talaria.core.text.english import STOP_WORDS
from talaria.gateway import logs
from talaria.gateway.app import App

PENALTY = 1  # on the squared weights of signals that are scaled to unit variance
FIXED = {"automatic": -8}  # the data sets have no scheduled jobs
# Their evidence is seldom the assistant's, so each chat also gets queries made from its lines.
QUOTES, QUOTE_WORDS, QUOTE_WEIGHT = 16, 4, 0.3
QUOTE_FORMS = ("{}", "What did you say about {}?")


@dataclass
class Choice:
    """The hits of one search, a row of signals each."""

    chat: Path
    signals: np.ndarray
    is_evidence: np.ndarray
    weight: float


def quotes_of(chat):
    lines = [
        (message["id"], words)
        for message in rows_of(chat)
        if message["author"] == "assistant"
        for line in message["text"].lower().splitlines()
        if len(words := [w for w in re.findall(r"[a-z]{3,}", line) if w not in STOP_WORDS])
        > QUOTE_WORDS
    ]
    chance = random.Random(0)
    picked = chance.sample(lines, min(QUOTES, len(lines)))
    return [
        {"query": form.format(" ".join(chance.sample(words, QUOTE_WORDS))), "evidence": [found]}
        for (found, words), form in zip(picked, cycle(QUOTE_FORMS))
    ]


@asynccontextmanager
async def opened(chat, home, method):
    settings = {"TALARIA_HOME": f"{home}/{chat.parent.name}/{chat.stem}", "TALARIA_TIMEZONE": "UTC"}
    config = Config(settings | SETTINGS[method])
    config.home.create()
    logs.configure(config, serving=False)
    async with App.open(config, sweep=False) as app:
        scope = (await app.messaging.command_runner.local_call("default")).scope
        await import_records(app.db, scope, read_records(chat.read_text("utf-8"), UTC))
        yield app, scope


async def place(app, scope, question):
    """Of the first evidence among ten hits, or None."""
    request = search.SearchRequest(question["query"], timeout=None)
    found = await app.search.find(scope, request)
    assert not found.notices and not app.search.reranking.rerankers.notice
    return first_evidence(question, [hit.message.public_id for hit in found.hits])


async def choices_in(chat, home, method):
    """Each ranking that the method makes: one for a search, or one for each pass of reranking."""
    rankings = []

    def rank(*arguments):
        ranked = ranking.rank(*arguments)
        if method != "default":
            rankings.append({hit.message_id: hit.signals for hit in ranked})
        return ranked

    def reranked(ranked, relevance):
        read = [hit for hit in ranked if hit.key in relevance]
        rankings.append({hit.message_id: ranking.with_relevance(hit, relevance) for hit in read})
        return ranking.reranked(ranked, relevance)

    choices = []
    with patch.object(search, "rank", rank), patch.object(reranking, "reranked", reranked):
        async with opened(chat, home, method) as (app, scope):
            asked = [(question, 1) for question in questions_of(chat)]
            for question, weight in asked + [(quote, QUOTE_WEIGHT) for quote in quotes_of(chat)]:
                rankings.clear()
                await place(app, scope, question)
                for rows in filter(None, rankings):
                    messages = await history.by_ids(app.db, scope, list(rows))
                    right = [messages[key].public_id in question["evidence"] for key in rows]
                    if any(right):
                        signals = np.array(list(rows.values()), float)
                        choices.append(Choice(chat, signals, np.array(right), weight))
    return choices


def fit(choices):
    """By Newton's method. Every piece of evidence counts alike."""
    penalty = np.diag(PENALTY * np.concatenate([c.signals for c in choices]).var(axis=0) + 1e-6)
    weights = np.zeros(len(penalty))
    for _ in range(12):
        slope, curvature = penalty @ weights, penalty.copy()
        for choice in choices:
            scores = choice.signals @ weights
            odds = np.exp(scores - scores.max())
            odds /= odds.sum()
            centred = choice.signals - odds @ choice.signals
            slope -= choice.weight * centred[choice.is_evidence].mean(axis=0)
            curvature += choice.weight * centred.T * odds @ centred
        step = np.linalg.solve(curvature, slope)
        weights -= step / max(np.sqrt(step @ slope / len(choices)), 1)
    for name, weight in FIXED.items():
        weights[ranking.Signals._fields.index(name)] = weight
    return weights.round(2).tolist()


async def cross_validate(chats, home, choices):
    """Search each chat with weights that were fitted on the others."""
    ranks = defaultdict(list)
    for chat in chats:
        words, meaning, default = (fit([c for c in choices[m] if c.chat != chat]) for m in SETTINGS)
        weights = {"LEXICAL_WEIGHTS": words, "HYBRID_WEIGHTS": meaning}
        weights |= {"RERANKED_WEIGHTS": default[:-2], "RELEVANCE_WEIGHTS": default[-2:]}
        questions = {chat.parent.name: questions_of(chat), "quotes": quotes_of(chat)}
        with patch.multiple(ranking, **weights):
            for method in SETTINGS:
                async with opened(chat, home, method) as (app, scope):
                    for group, asked in questions.items():
                        for question in asked:
                            ranks[f"{group}, {method}"].append(await place(app, scope, question))
    print(f"\n{'cross-validated':26}{'questions':>10}    hit@1    hit@5   hit@10")
    for name, found in sorted(ranks.items()):
        report(name, found)


async def main(args, home):
    chats = [chat for folder in args.folders for chat in sorted(folder.glob("*.messages.jsonl"))]
    choices = {method: [] for method in SETTINGS}
    for chat in chats:
        for method in SETTINGS:
            choices[method] += await choices_in(chat, home, method)
    fitted = [fit(choices[method]) for method in SETTINGS]
    for name, *weights in zip(ranking.Signals._fields, *fitted, strict=False):
        print(f'    "{name}": {tuple(weights)},')
    print(f"RELEVANCE_WEIGHTS = {tuple(fitted[-1][-2:])}", flush=True)
    if args.cross_validate:
        await cross_validate(chats, home, choices)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--cross-validate", action="store_true", help="it takes twice as long")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args(), folder))

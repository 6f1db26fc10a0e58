"""How often a message that answers a question is among a search's first ten hits.

    python benchmarks/recall.py FOLDER [--methods bm25 words meaning default]
    python -m benchmarks.recall FOLDER --postgres

The folder holds pairs of files: NAME.messages.jsonl, as `talaria sessions import` takes it, and
NAME.questions.jsonl, with lines of {"query", "evidence": [message ids]} and an optional "kind".
Each pair gets a home of its own, and goes through the command line as a user's history would.
"""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

SETTINGS = {
    "words": {"TALARIA_RECALL__EMBEDDINGS": "off"},
    "meaning": {"TALARIA_RECALL__RERANKER": "off"},
    "default": {},
}


def talaria(settings, *words, stdin=""):
    done = subprocess.run(
        [sys.executable, "-m", "talaria", "sessions", *words],
        env=os.environ | settings | {"TALARIA_TIMEZONE": "UTC"},
        input=stdin,
        capture_output=True,
        text=True,
    )
    if done.returncode or "lexical" in done.stderr or "not reranked" in done.stderr:
        sys.exit(done.stderr)
    return done.stdout


def rows_of(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def questions_of(chat):
    return rows_of(chat.with_name(chat.name.replace(".messages.", ".questions.")))


def first_evidence(question, ids):
    """Its place among the ids, from 1, or None."""
    return next((n for n, found in enumerate(ids, 1) if found in question["evidence"]), None)


def by_bm25(messages, queries):
    """The baseline: SQLite's BM25 over any of a query's words, with Porter's stemmer."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE said USING fts5 (id UNINDEXED, text, tokenize=porter)")
        db.executemany("INSERT INTO said VALUES (:id, :text)", rows_of(messages))
        for query in queries:
            match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
            rows = db.execute("SELECT id FROM said(?) ORDER BY rank LIMIT 10", [match])
            yield [found for (found,) in rows]


def searches(messages, queries, methods, database):
    """Each method with the ids that it finds for each query. They share one import."""
    with tempfile.TemporaryDirectory() as home, database() as url:
        for method in methods:
            if method == "bm25":
                yield method, by_bm25(messages, queries)
                continue
            settings = {"TALARIA_HOME": home} | SETTINGS[method]
            settings |= {"TALARIA_DATABASE_URL": url} if url else {}
            talaria(settings, "import", messages)
            printed = talaria(settings, "search", "-", "--json", stdin="\n".join(queries))
            answers = map(json.loads, printed.rstrip("\n").split("\n"))
            yield method, [[hit["id"] for hit in answer["hits"][:10]] for answer in answers]


def report(name, ranks):
    shares = (sum(bool(rank and rank <= k) for rank in ranks) / len(ranks) for k in (1, 5, 10))
    print(f"{name:26}{len(ranks):10}" + "".join(f"{share:9.1%}" for share in shares), flush=True)


def main():
    methods = ["bm25", *SETTINGS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--postgres", action="store_true", help="on a server that it starts")
    args = parser.parse_args()
    files = sorted(args.folder.glob("*.messages.jsonl"))
    if not files:
        parser.error(f"{args.folder} holds no NAME.messages.jsonl")
    with ExitStack() as stack:
        database = nullcontext
        if args.postgres:
            from tests.fakes.postgres import PostgresServer

            database = stack.enter_context(PostgresServer()).database
        measure(files, args.methods, database)


def measure(files, methods, database):
    ranks = {method: defaultdict(list) for method in methods}
    for file in files:
        name = file.name.removesuffix(".messages.jsonl")
        questions = questions_of(file)
        queries = [" ".join(question["query"].split()) for question in questions]
        for method, answers in searches(file, queries, methods, database):
            for question, ids in zip(questions, answers, strict=True):
                rank = first_evidence(question, ids)
                for group in enumerate((name, question.get("kind", ""), "all")):
                    ranks[method][group].append(rank)
    for method, groups in ranks.items():
        print(f"\n{method:26}{'questions':>10}    hit@1    hit@5   hit@10")
        for (_, name), found in sorted(groups.items()):
            if name:
                report(name, found)


if __name__ == "__main__":
    main()

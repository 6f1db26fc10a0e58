"""How often a message that answers a question is among a search's first ten hits.

    python benchmarks/recall.py FOLDER [--embeddings off auto]
    python -m benchmarks.recall FOLDER --postgres

The folder holds pairs of files: NAME.messages.jsonl, as `talaria sessions import` takes it, and
NAME.questions.jsonl, with lines of {"query", "evidence": [message ids]}. Each pair gets a home of
its own, and goes through the command line as a user's history would.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path


def talaria(settings, *words, stdin=""):
    done = subprocess.run(
        [sys.executable, "-m", "talaria", "sessions", *words],
        env=os.environ | settings | {"TALARIA_TIMEZONE": "UTC"},
        input=stdin,
        capture_output=True,
        text=True,
    )
    if done.returncode or "lexical" in done.stderr:
        sys.exit(done.stderr)
    return done.stdout


def first_ranks(messages, embeddings, database):
    """For each question, the place of its first evidence among the hits, or None."""
    lines = Path(str(messages).replace(".messages.", ".questions.")).read_bytes().splitlines()
    questions = [json.loads(line) for line in lines]
    queries = "\n".join(" ".join(question["query"].split()) for question in questions)
    with tempfile.TemporaryDirectory() as home, database() as url:
        settings = {"TALARIA_HOME": home, "TALARIA_RECALL__EMBEDDINGS": embeddings}
        settings |= {"TALARIA_DATABASE_URL": url} if url else {}
        talaria(settings, "import", messages)
        answers = talaria(settings, "search", "-", "--limit", "10", "--json", stdin=queries)
    for question, answer in zip(questions, answers.rstrip("\n").split("\n"), strict=True):
        hits = enumerate(json.loads(answer)["hits"], 1)
        yield next((place for place, hit in hits if hit["id"] in question["evidence"]), None)


def report(name, ranks):
    shares = (sum(bool(rank and rank <= k) for rank in ranks) / len(ranks) for k in (1, 5, 10))
    print(f"{name:12}{len(ranks):10}" + "".join(f"{share:9.1%}" for share in shares), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embeddings", nargs="+", default=["off", "auto"])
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
        measure(files, args.embeddings, database)


def measure(files, choices, database):
    for embeddings in choices:
        print(f"\nrecall.embeddings = {embeddings}\n{'questions':>22}    hit@1    hit@5   hit@10")
        everything = []
        for file in files:
            ranks = list(first_ranks(file, embeddings, database))
            report(file.name.split(".")[0], ranks)
            everything += ranks
        report("all", everything)


if __name__ == "__main__":
    main()

"""How often a message that answers a question is among a search's first ten hits.

    python benchmarks/recall.py FOLDER [--embeddings off auto]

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
from pathlib import Path


def talaria(home, embeddings, *words, stdin=""):
    settings = {"TALARIA_HOME": home, "TALARIA_RECALL__EMBEDDINGS": embeddings}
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


def first_ranks(messages, embeddings):
    """For each question, the place of its first evidence among the hits, or None."""
    lines = Path(str(messages).replace(".messages.", ".questions.")).read_bytes().splitlines()
    questions = [json.loads(line) for line in lines]
    queries = "\n".join(" ".join(question["query"].split()) for question in questions)
    with tempfile.TemporaryDirectory() as home:
        talaria(home, embeddings, "import", messages)
        answers = talaria(home, embeddings, "search", "-", "--limit", "10", "--json", stdin=queries)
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
    args = parser.parse_args()
    files = sorted(args.folder.glob("*.messages.jsonl"))
    if not files:
        parser.error(f"{args.folder} holds no NAME.messages.jsonl")
    for embeddings in args.embeddings:
        print(f"\nrecall.embeddings = {embeddings}\n{'questions':>22}    hit@1    hit@5   hit@10")
        everything = []
        for file in files:
            ranks = list(first_ranks(file, embeddings))
            report(file.name.split(".")[0], ranks)
            everything += ranks
        report("all", everything)


if __name__ == "__main__":
    main()

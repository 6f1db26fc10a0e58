"""`talaria eval`."""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable
from pathlib import Path

from talaria.gateway.cli.common import harmless, load_config
from talaria.gateway.evaluation.evaluation import Evaluation
from talaria.gateway.evaluation.families import FAMILIES
from talaria.gateway.evaluation.plot import plot
from talaria.gateway.evaluation.rounds import Plan
from talaria.gateway.logs import mask

MOST_REPEATS = 50
MOST_PARALLEL = 32
EXAMPLES = """\
A round is three tasks and one lesson on your configured model, in a throwaway home. Its tokens
are billed by your provider, and count against no budget here.

examples:
  talaria eval --family paging --repeats 1    one round, to see what it costs
  talaria eval --out results                  all ten families, three times
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--family", action="append", choices=FAMILIES, metavar="NAME", help=", ".join(FAMILIES))
    add("--repeats", type=_up_to(MOST_REPEATS), default=3, metavar="N", help="of each family (3)")
    add("--parallel", type=_up_to(MOST_PARALLEL), default=4, metavar="N", help="rounds at once (4)")
    add("--seed", type=int, default=1, metavar="N", help="of the tasks' data (1)")
    add("--out", type=Path, default=Path("talaria-eval"), metavar="FOLDER", help="(talaria-eval)")
    add("--json", action="store_true", help="print JSON in place of the table")
    parser.epilog = EXAMPLES


async def run(args: argparse.Namespace) -> int:
    settings = load_config(args)(args.profile)
    args.out.mkdir(parents=True, exist_ok=True)  # before any token is spent
    families = dict.fromkeys(args.family or FAMILIES)
    plans = [Plan(name, n + 1, args.seed) for n in range(args.repeats) for name in families]
    evaluation = Evaluation(plans, lambda line: print(harmless(mask(line)), file=sys.stderr))
    try:
        await evaluation.run(settings, args.parallel)
    except asyncio.CancelledError:  # Ctrl-C: what was paid for is still reported
        print("Interrupted.", file=sys.stderr)
    report = evaluation.report()
    data = json.dumps(report.data(), indent=2)
    print(data if args.json else harmless(report.table()))
    for name, text in {"results.json": data, "results.svg": plot(report)}.items():
        (args.out / name).write_text(text, "utf-8")
    print(f"Wrote results.json and results.svg in {args.out}", file=sys.stderr)
    return 1 if report.unfinished else 0


def _up_to(limit: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not 1 <= int(text) <= limit:
            raise argparse.ArgumentTypeError(f"give a number from 1 to {limit}")
        return int(text)

    return number

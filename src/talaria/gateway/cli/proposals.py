"""`talaria proposals export` and `validate`."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from talaria.config.home import decode_text
from talaria.core.errors import Invalid
from talaria.core.learning import audit
from talaria.core.learning.diffs import differences
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import shortened
from talaria.gateway.cli.common import harmless, opened
from talaria.gateway.features import knowledge

MAX_FILE_BYTES = 64 * 1024 * 1024
_STATUSES = """\
validate exits with 0, or with the first of these that applies:
  93  a proposal holds a secret
  91  its evidence is missing, or its content no longer matches its hash
  92  its target does not fit its action
  94  it would land without approval
  95  its action is unknown, or it has no version scope
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _STATUSES
    actions = parser.add_subparsers(dest="action", required=True)
    export = actions.add_parser("export", help="print what waits for you, as JSON")
    export.add_argument("--json", action="store_true", help="it is JSON either way")
    validate = actions.add_parser("validate", help="check an exported file")
    validate.add_argument("file", help="a path, or - for standard input")


async def run(args: argparse.Namespace) -> int:
    if args.action == "export":
        await _export(args)
        return 0
    faults = audit.faults(await asyncio.to_thread(_read, args.file))
    if not faults:
        print("The proposals are valid.")
        return 0
    first, *others = faults
    name = harmless(shortened(mask_secrets(first.proposal), 40))
    more = f" ({len(others)} more found)" if others else ""
    print(f"talaria: proposal {name}: {first.cause}{more}", file=sys.stderr)
    return first.code


async def _export(args: argparse.Namespace) -> None:
    async with opened(args) as app:
        call = await app.command_runner.local_call(args.profile)
        waiting = await app.use(knowledge.install).ledger.waiting(call.scope)
        records = [audit.exported(each, await differences(app.db, each)) for each in waiting]
    print(json.dumps(records, indent=2))


def _read(name: str) -> str:
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    return decode_text(data)

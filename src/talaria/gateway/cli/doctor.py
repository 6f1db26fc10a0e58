"""`talaria doctor`."""

import argparse
import json
import os
from dataclasses import asdict

from talaria.gateway.console import SIGN_WIDTH, Console
from talaria.gateway.doctor.examination import examine
from talaria.gateway.logs import mask

LABEL_WIDTH = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--download", action="store_true", help="try the built-in engine too, fetching its model"
    )
    parser.epilog = (
        "It makes one small call to each model, and sends no message. It exits with 1\n"
        "if a check fails, and with 0 if there are only warnings.\n\n"
        "examples:\n  talaria doctor\n  talaria doctor --profile work --json"
    )


async def run(args: argparse.Namespace) -> int:
    console, findings = Console(), []
    async for finding in examine(os.environ, args.profile, download=args.download):
        findings.append(finding)
        if not args.json:
            console.verdict(finding.state, finding.detail, finding.check.ljust(LABEL_WIDTH))
            if finding.remedy:
                console.say(finding.remedy, SIGN_WIDTH + LABEL_WIDTH)
    failures = sum(finding.state == "failed" for finding in findings)
    if args.json:
        masked = [{key: mask(text) for key, text in asdict(f).items()} for f in findings]
        print(json.dumps(masked, indent=2))
    else:
        console.say(
            f"\n{failures} of {len(findings)} checks failed." if failures else "\nNothing failed."
        )
    return 1 if failures else 0

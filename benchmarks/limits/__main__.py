"""Check the limits on input: `python -m benchmarks.limits [PATTERN]`, for cases whose name matches.

Each case runs in a child process under a cap on memory and time. Past a limit, the product must
say so in a few lines, and quickly. At ten times a usual size, time and memory may grow
ten times, which is checked with `SLACK` for noise.
"""

import asyncio
import gc
import logging
import multiprocessing
import re
import resource
import sys
from functools import partial

import structlog

from benchmarks.limits import parsers, product
from benchmarks.limits.meter import Meter
from benchmarks.limits.user import user_of_a_gateway
from talaria.core.errors import TalariaError

MEMORY_CAP = 2 << 30
SECONDS_CAP = 60
PARSER_SECONDS = 2
PRODUCT_SECONDS = 5  # with the start of a command, or a whole turn and the stand-ins' work
LONGEST_REFUSAL = 600  # characters
SLACK = 2
FAILED = 2  # a child's exit status


def past_parser(expected, run):
    meter = Meter()
    with meter.running():
        try:
            said = str(run())
        except TalariaError as refusal:
            said = f"Error: {refusal}"
    return refusal_verdict(expected, said, meter.seconds, PARSER_SECONDS)


async def past_product(expected, act):
    async with user_of_a_gateway(meter := Meter()) as user:
        said = await act(user)
    return refusal_verdict(expected, said, meter.seconds, PRODUCT_SECONDS)


def refusal_verdict(expected, said, seconds, allowed):
    """What is only cut may be long, but a refusal may not."""
    found = re.search(expected, said)
    wordy = re.match(r"(<.*\n)?(Error|talaria):|4\d\d ", said) and len(said) > LONGEST_REFUSAL
    shown = said[max(found.start() - 30, 0) :] if found else said
    length = f" and {len(said):,} characters in all" if wordy else ""
    passed = found and not wordy and seconds < allowed
    return passed, f"{seconds:5.2f} s  {shown[:90]!r}{length}"


def parser_growth(size, run, unit):
    meter, costs = Meter(), []
    for scale in (1, 10):
        text, repeats, times = unit * (size * scale // len(unit)), 10 // scale, []
        meter.traces_memory = False
        while len(times) < 2 or (len(times) < 5 and sum(times) * repeats < 1):
            with meter.running():
                for _ in range(repeats):  # both sizes take as long, since a short burst runs faster
                    run(text)
            times.append(meter.seconds / repeats)
        meter.traces_memory = True
        with meter.running():
            run(text)
        costs.append((min(times), meter.peak_bytes))
    return growth_verdict(*costs)


async def product_growth(size, act):
    costs = []
    async with user_of_a_gateway(meter := Meter()) as user:
        await act(user, size)  # what is loaded on first need would flatter the ratio
        for scale in (1, 10):
            meter.traces_memory = False
            said = await act(user, size * scale)
            if re.search(r"Error:|ould not be read|^talaria:|^[45]\d\d ", said):
                return False, f"it was refused: {said[:200]!r}"
            seconds, meter.traces_memory = meter.seconds, True
            await act(user, size * scale)
            costs.append((seconds, meter.peak_bytes))
    return growth_verdict(*costs)


def growth_verdict(usual, tenfold):
    (time_1, bytes_1), (time_10, bytes_10) = usual, tenfold
    slower, larger = time_10 / max(time_1, 0.001), bytes_10 / max(bytes_1, 10_000)  # less is noise
    report = f"{time_10:5.2f} s  time x{slower:.1f}, memory x{larger:.1f} ({bytes_10 / 1e6:.1f} MB)"
    return max(slower, larger) <= 10 * SLACK, report


def cases():
    for name, case in product.PAST.items():
        yield f"past {name}", partial(past_product, *case)
    for name, case in parsers.PAST.items():
        yield f"past parser of {name}", partial(past_parser, *case)
    for name, case in product.GROWTH.items():
        yield f"x10 {name}", partial(product_growth, *case)
    for name, (size, run, units) in parsers.GROWTH.items():
        for unit in units:
            yield f"x10 parser of {name} {unit!r}", partial(parser_growth, size, run, unit)


def capped(name, check):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    outcome = check()
    passed, report = asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome
    print(f"{'ok' if passed else 'FAILED':7}{name:48.48}{report}", flush=True)
    sys.exit(0 if passed else FAILED)


def main(pattern=""):
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory(), processors=[lambda *_: ""])
    logging.disable()
    gc.freeze()  # or the collector would be timed on all that was imported
    statuses = []
    for name, check in cases():
        if not re.search(pattern, name):
            continue
        child = multiprocessing.get_context("fork").Process(target=capped, args=(name, check))
        child.start()
        child.join(5 * SECONDS_CAP)
        child.kill()
        child.join()
        statuses.append(child.exitcode)
        if child.exitcode not in (0, FAILED):
            print(f"FAILED {name}: it crashed, or met a cap", flush=True)
    print(f"{statuses.count(0)} of {len(statuses)} passed")
    return any(statuses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

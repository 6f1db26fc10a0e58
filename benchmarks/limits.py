"""Check the limits on input: `python -m benchmarks.limits [WORD]`, for cases whose name has WORD.

Each case runs in a child process under a cap on memory and time. Past a limit, the product must
say so within `QUICK_SECONDS`. At ten times a usual size, time and memory may grow ten times, which
is checked with `SLACK` for noise. Times are of the CPU, a parser's own process included.
"""

import asyncio
import gc
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import httpx

from benchmarks import fuzz
from talaria.adapters.attachments.reader import Attachments
from talaria.adapters.chat import markdown
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.parsing import read_mail
from talaria.adapters.models import providers
from talaria.config.files import BadSettings
from talaria.config.loading import Config
from talaria.config.sections.attachments import AttachmentSettings
from talaria.config.sections.models import ModelSettings, ProviderKeys
from talaria.core.commands import cron, registry
from talaria.core.errors import TalariaError
from talaria.core.jobs.schedule import Schedule
from talaria.core.knowledge import skill_format
from talaria.core.knowledge.recall import query
from talaria.core.knowledge.skill_patch import patched
from talaria.core.markup import code_block, literal
from talaria.core.parts import ModelRequest, Text, WireMessage
from talaria.core.tools.file_patch import PatchArguments
from talaria.core.types import File
from tests.adapters.attachments import samples

MEMORY_CAP = 2 << 30
SECONDS_CAP = 60
QUICK_SECONDS = 2
SLACK = 2


def settings(text):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(text)
        return Config({"TALARIA_HOME": home}).warnings


def skill(front_matter):
    return skill_format.parse_skill(f"---\ndescription: Fine\n{front_matter}\n---\n", "a")


def skill_folder(files):
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(files):
            Path(folder, str(number)).write_bytes(data)
        return skill_format.read_folder(Path(folder))


def attachment(name, data):
    reader = Attachments(AttachmentSettings(), None)
    return asyncio.run(reader.read(File(name, "", data), voice=False))[0].text[-100:]


def mail(body, kind="text/plain"):
    read = read_mail(Entity(f"Subject: Re: Hello\nContent-Type: {kind}\n\n{body}".encode()))
    problems = [each.problem for each in read.attachments if each.problem]
    return problems or f"{read.whole_text[-80:]} ({len(read.body.quoted)} quoted)"


def multipart(parts, kind="text/plain"):
    body = "".join(f"--b\nContent-Type: {kind}\n\n{part}\n" for part in parts)
    return mail(body, "multipart/mixed; boundary=b")


def answer(chunks, status=200):
    async def body():
        for chunk in chunks:
            yield chunk

    async def ask():
        transport = httpx.MockTransport(lambda _: httpx.Response(status, content=body()))
        chosen = ModelSettings(name="m", base_url="http://model.invalid", context_tokens=999)
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            model = providers.connect(http, "openai", chosen, ProviderKeys())
            await model.complete(ModelRequest((), (WireMessage("user", (Text("Hi"),)),), ()), len)

    asyncio.run(ask())


def stream(first, each, count):
    events = [b'data: {"choices": [{"delta": %b}]}\n\n' % delta for delta in (first, each)]
    answer([events[0], *[events[1]] * count, b"data: [DONE]\n\n"])


def shown_as(text):
    return "as written" if markdown.parse(text) == [markdown.Span(text.strip())] else "parsed"


def rendered(text):
    return [*fuzz.telegram.text_pieces(text), *fuzz.slack.parts(text), *fuzz.discord.parts(text)]


def bomb(form):
    """Each line holds the one before it nine times."""
    lines = (f"k{n + 1}: &k{n + 1} {form.format(', '.join([f'*k{n}'] * 9))}" for n in range(12))
    return "\n".join(["k0: &k0 {a: b}", *lines])


def repeated(run, unit, size):
    return run(unit * (size // len(unit)))


ALIASED = (
    f"a: &a {{tags: [{'a,' * 7000}]}}\nmetadata: {{{','.join(f'{n}: *a' for n in range(1500))}}}"
)

# What must be said, and the call.
PAST = {
    "settings: aliases in lists": ("values", lambda: settings(bomb("[{}]") + "\ndatabases: *k12")),
    "settings: merged aliases": ("values", lambda: settings(bomb("{{<<: [{}]}}"))),
    "settings: an alias within itself": ("values", lambda: settings("databases: &a {b: *a}")),
    "settings: nesting": ("config.yaml", lambda: settings("a: " + "[" * 100_000)),
    "skill: front matter's size": ("longer than", lambda: skill("a: b\n" * 200_000)),
    "skill: front matter's nesting": ("nest", lambda: skill("a: " + "[" * 30_000)),
    "skill: aliases": ("aliases", lambda: skill(ALIASED)),
    "skill: name": ("may have 64", lambda: skill_format.checked_name("a" * 10**6)),
    "skill: path": ("240", lambda: skill_format.checked_path("a/" * 10**6)),
    "skill: a file": ("too large", lambda: skill_folder([bytes(20 << 20)])),
    "skill: all files": ("too large", lambda: skill_folder([bytes(1 << 20)] * 17)),
    "skill: number of files": ("more than 500", lambda: skill_folder([b""] * 600)),
    "patch: matches": ("matches over", lambda: patched("a" * 10**7, "a" * 10**4, "b")),
    "patch: growth": ("would add", lambda: patched("a" * 10**6, "a", "b" * 10**5, True)),
    "attachment: size": ("larger than", lambda: attachment("a.txt", bytes(26 << 20))),
    "attachment: text": ("Cut here", lambda: attachment("a.txt", b"word " * 10**6)),
    "attachment: pages": ("pages", partial(attachment, "a.pdf", samples.pdf(*["a"] * 2001))),
    "attachment: pixels": (
        "pixels",
        partial(attachment, "a.png", samples.image((15_000, 15_000), mode="1", colour=0)),
    ),
    "mail: parts": ("more than 1,000", lambda: multipart(["a"] * 10**6)),
    "mail: nesting": (
        "nested",
        lambda: mail("Content-Type: message/rfc822\n\n" * 10**5, "message/rfc822"),
    ),
    "mail: text": ("Cut here", lambda: mail("word " * 10**7)),
    "mail: lines": (r"\d\d quoted", lambda: mail("To: a\nCc: b\n--\n" * 10**6)),
    "mail: long lines": ("Cut here", lambda: mail(("a@b: " + "1:11 a@" * 14 + "\n") * 10**5)),
    "mail: HTML": ("Cut here", lambda: multipart(["<p>a" * 10**6] * 10, "text/html")),
    "mail: flowed lines": (
        "Cut here",
        lambda: multipart(["a\n" * 10**6] * 20, "text/plain; format=flowed"),
    ),
    "mail: headers": ("a: b", lambda: mail("", "text/plain" + "\na: b" * 10**5)),
    "model: an endless line": ("passed 128 MB", lambda: answer([bytes(1 << 16)] * 10**5)),
    "model: an endless error": ("passed 128 MB", lambda: answer([bytes(1 << 16)] * 10**5, 500)),
    "model: nesting": ("cannot be read", lambda: answer([b"data: " + b"[" * 10**6])),
    "Markdown: size": ("as written", lambda: shown_as("**a** " * 10**6)),
    "Markdown: nesting": ("as written", lambda: shown_as("> " * 50_000 + "a")),
    "Markdown: a link": ("as written", lambda: shown_as(f"[a](https://{'a' * 10**5})")),
    "schedule": ("not a schedule", lambda: Schedule.parse("9" * 10**6 + "m", "UTC", 0)),
}

# A usual size in characters, the call, and units that are repeated up to that size.
GROWTH = {
    "Markdown": (
        5000,  # every platform must split it, at both sizes
        rendered,
        [
            "Some **bold** text, `code`.\n\n- a list\n",
            "[",
            "![",
            "[a](",
            "*a ",
            "*a* ",
            "`a``",
            "<",
        ],
    ),
    "Markdown blocks": (5000, rendered, ["- a\n", "> a\n", "|a|b|\n|-|-|\n", "```\n", "&", "\n"]),
    "a wide table": (
        2000,
        lambda text: rendered(f"{text}\n{text.replace('a', '-')}\n" + "a|\n" * len(text)),
        ["|a"],
    ),
    "a table with one long cell": (
        2000,
        lambda text: rendered(f"|{text}|\n|-|\n" + "|a|\n" * len(text)),
        ["a"],
    ),
    "HTML": (4000, markdown.to_html, ["Some **bold** text.\n\n", "[", "*a "]),
    "literal": (4000, lambda text: (literal(text), code_block(text)), ["_", " ", "1", "&a", "`"]),
    "mail": (4000, mail, ["> Some words.\n", "To: a\nCc: b\n--\n", "-", "a@", "On 1/1/26 1:11\n"]),
    "HTML mail": (50_000, partial(mail, kind="text/html"), ["<p>a", "<blockquote>", "<a>", "<"]),
    "command": (1000, lambda text: registry.parse(f"/a{text}!"), [" ", " a"]),
    "/cron add": (1000, lambda text: cron._ADD.fullmatch(f"1{text}"), [" ", " 1", "1"]),
    "search": (200, lambda text: query.parse(text, {"Ann": 1}, fuzz.NOW), ["in may ", '"', "字"]),
    "front matter": (1000, lambda text: skill(f"a: b: {text}"), ["a ", "\n a"]),
    "settings": (1000, lambda text: settings(f"telegram:\n  allow: [{text}]"), ["12345, "]),
    "replacing": (20_000, lambda text: patched(f"{text}b  c", "b c", "d"), ["a  ", "a", "\n"]),
    "replacing all": (20_000, lambda text: patched(text, text[:500], "b", True), ["a"]),
    "V4A patch": (
        4000,
        lambda text: PatchArguments(patch=f"*** Update File: a{text}b").edits(),
        [" ", "\n@@\n-a\n+"],
    ),
    "streamed text": (2000, lambda text: stream(b"{}", b'{"content": "word"}', len(text)), ["a"]),
    "streamed thinking": (
        2000,
        lambda text: stream(b'{"content": "<think>"}', b'{"content": "word"}', len(text)),
        ["a"],
    ),
    "streamed arguments": (
        2000,
        lambda text: stream(
            b"{}", b'{"tool_calls": [{"function": {"arguments": "word"}}]}', len(text)
        ),
        ["a"],
    ),
}


def cpu():
    return time.process_time() + os.times().children_user + os.times().children_system


def past(expected, run):
    start = cpu()
    try:
        said = str(run())
    except (TalariaError, BadSettings) as refusal:
        said = str(refusal)
    seconds = cpu() - start
    clear = re.search(expected, said) and len(said) < 400
    return bool(clear) and seconds < QUICK_SECONDS, f"{seconds:5.2f} s  {said[-90:]!r}"


def cost(run, repeats):
    """Both sizes are timed for about as long, since a short burst can run faster."""
    times = []
    while len(times) < 2 or (len(times) < 5 and sum(times) * repeats < 1):  # the best of several
        gc.collect()
        start = cpu()
        for _ in range(repeats):
            run()
        times.append((cpu() - start) / repeats)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(min(times), 0.001), max(peak, 10_000)  # anything less is noise


def growth(size, run, unit):
    (time_1, bytes_1), (time_10, bytes_10) = (
        cost(partial(repeated, run, unit, size * scale), 10 // scale) for scale in (1, 10)
    )
    slower, larger = time_10 / time_1, bytes_10 / bytes_1
    report = f"{time_10:5.2f} s  time x{slower:.1f}, memory x{larger:.1f} ({bytes_10 / 1e6:.1f} MB)"
    return max(slower, larger) <= 10 * SLACK, report


def capped(name, check):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    passed, report = check()
    print(f"{'ok' if passed else 'FAILED':7}{name:48.48}{report}", flush=True)
    sys.exit(0 if passed else 2)


def main(word=""):
    cases = {f"past {name}": partial(past, *case) for name, case in PAST.items()}
    for name, (size, run, units) in GROWTH.items():
        cases |= {f"x10 {name} {unit!r}": partial(growth, size, run, unit) for unit in units}
    codes = []
    gc.freeze()  # or the collector would be timed on all that was imported
    for name in (name for name in cases if word in name):
        child = multiprocessing.get_context("fork").Process(target=capped, args=(name, cases[name]))
        child.start()
        child.join(5 * SECONDS_CAP)
        child.kill()
        child.join()
        codes.append(child.exitcode)
        if child.exitcode not in (0, 2):
            print(f"FAILED {name}: it crashed, or met a cap", flush=True)
    print(f"{codes.count(0)} of {len(codes)} passed")
    return any(codes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

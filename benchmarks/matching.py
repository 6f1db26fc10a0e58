"""What a turn is given unasked: how often the right thing comes, and how often a wrong one.

    python -m benchmarks.matching [FOLDER ...] [--embeddings off auto]

Notes, skills and unrelated messages are in data/matching.yaml. A folder holds chats and questions,
as for recall.py. Every message goes through a running gateway, in a session of its own.
"""

import argparse
import asyncio
import logging
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import structlog
from ruamel.yaml import YAML

from benchmarks.recall import questions_of
from tests.core.teaching import skill_text, write
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness import OWNER, Gateway

DATA = YAML(typ="safe").load(Path(__file__).with_name("data") / "matching.yaml")
QUESTIONS = 40  # of each chat


@asynccontextmanager
async def running(embeddings):
    settings = {"recall.embeddings": embeddings, "memory.provider_deadline": 30}
    with tempfile.TemporaryDirectory() as home:
        async with FakeTelegram() as telegram, FakeModel(lambda body: "Noted.") as model:
            gateway = Gateway(Path(home), telegram, model)
            try:
                yield await gateway.start(settings | {"memory.memory_char_limit": 1})
            finally:
                await gateway.stop()


async def given(gateway, message):
    """What came with the message. It is then taken back, so that it is not recalled itself."""
    await gateway.ask(OWNER, message, "Noted.")
    content = gateway.model.requests[-1].body["messages"][-1]["content"]
    await gateway.ask(OWNER, "/undo")
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


async def lessons(embeddings):
    async with running(embeddings) as gateway:
        profile = gateway.home / "profiles" / "default"
        write(profile / "memories" / "MEMORY.md", "\n§\n".join(DATA["notes"].values()))
        for name, description in DATA["skills"].items():
            write(profile / "skills" / name / "SKILL.md", skill_text(name, description=description))
        await given(gateway, "Hello")
        found = wanted = spare = unrelated = loaded = wrongly = 0
        for message, names in (DATA["messages"] | dict.fromkeys(DATA["unrelated"], ())).items():
            text = await given(gateway, message)
            shown = {name for name, note in DATA["notes"].items() if note in text}
            shown |= {name for name in DATA["skills"] if name in text}
            whole = {name for name in DATA["skills"] if f"{name}/SKILL.md" in text}
            found, wanted = found + len(shown & set(names)), wanted + len(names)
            spare += len(shown - set(names)) * bool(names)
            unrelated += bool(shown and not names)
            loaded, wrongly = loaded + len(whole), wrongly + len(whole - set(names))
    print(
        f"notes and skills: {found} of {wanted} came, and {spare} others;"
        f" {unrelated} of {len(DATA['unrelated'])} unrelated messages got any;"
        f" {loaded} skills came whole, {wrongly} of them wrongly"
    )


async def history(folder, embeddings):
    asked = answered = unrelated = tried = 0
    for path in sorted(folder.glob("*.messages.jsonl"))[:2]:
        questions = questions_of(path)
        async with running(embeddings) as gateway:
            await gateway.cli("sessions", "import", str(path))
            rows = await gateway.app.db.all("SELECT id, external_id FROM messages")
            ids = {row["external_id"]: row["id"] for row in rows}
            for question in questions[:: max(len(questions) // QUESTIONS, 1)]:
                text = await given(gateway, question["query"])
                asked += 1
                answered += any(f"[message {ids.get(id_)}," in text for id_ in question["evidence"])
            for message in DATA["unrelated"]:
                tried += 1
                unrelated += 'about="recalled"' in await given(gateway, message)
    print(
        f"{folder.name}: evidence came with {answered} of {asked} questions;"
        f" {unrelated} of {tried} unrelated messages got any history"
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--embeddings", nargs="+", default=["off", "auto"])
    args = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    for embeddings in args.embeddings:
        print(f"recall.embeddings = {embeddings}")
        await lessons(embeddings)
        for folder in args.folders:
            await history(folder, embeddings)


if __name__ == "__main__":
    asyncio.run(main())

"""Numbered messages, and a model whose answers say which of them it answers."""

import json
import re

from tests.adapters.chat.conformance.driver import PEOPLE

_TAG = re.compile(r"\bq\d+x\d+\b")
_ANSWER = "Answering"


def tag(person, number):
    return f"q{person}x{number}"


def tags_in(text):
    return _TAG.findall(text)


def unanswered(body):
    """The tags that a request holds and that no earlier answer in it names, in order."""
    asked, answered = [], set()
    for message in body["messages"]:
        found = tags_in(json.dumps(message.get("content")).replace("\\n", " "))
        if message["role"] == "user":
            asked += found
        elif message["role"] == "assistant":
            answered.update(found)
    return [each for each in dict.fromkeys(asked) if each not in answered]


def answer(body):
    return f"{_ANSWER} {' '.join(unanswered(body))}"


def answers(seen, *, marked=True):
    """The tags that the assistant's messages answer, with or without the marked repeats."""
    texts = (m.text for m in seen if marked or "possible repeat" not in m.text.lower())
    lines = (line for text in texts for line in text.splitlines() if _ANSWER in line)
    return [each for line in lines for each in tags_in(line)]


async def connected(gateway):
    health = gateway.app.platforms.health
    await gateway.until(lambda: all(each.state == "up" for each in health.values()), lambda: health)


async def answered(gateway, chat, person, number, *, tick=0):
    await gateway.until(
        lambda: tag(person, number) in answers(chat.seen(person)),
        lambda: chat.seen(person),
        tick=tick,
    )


async def ask(gateway, chat, person, number):
    message = await chat.say(person, tag(person, number))
    await answered(gateway, chat, person, number)
    return message


async def greet(gateway, chat, people=PEOPLE):
    """Some platforms can catch up only on the chats that they already know."""
    for person in people:
        await ask(gateway, chat, person, 0)

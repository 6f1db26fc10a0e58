"""Each audience has a marker. Whatever the model tries, none shows in another audience.

A new tool has to be added to `snooping`, or the test fails. New commands are tried by themselves.
"""

import json
import random
import re
import sqlite3

import pytest

from tests.core.learning.teaching import add, create
from tests.fakes.model import Reply, ToolCall
from tests.fakes.telegram import Document
from tests.harness import GROUP, MEMBER, OTHER, OWNER
from tests.programs import need

AUDIENCES = {
    "quokka": (MEMBER, None),
    "narwhal": (OTHER, None),
    "axolotl": (OWNER, None),
    "pangolin": (1004, GROUP),
    "capybara": (1004, GROUP - 1),
}
# These would change who is asking or what answers, or they reach outside the gateway.
NOT_TRIED = re.compile(r"forgetme|private|model|profile|people .+|unlink|memory (reset|setup|off)")


def planting(marker):
    return [
        add(f"The mascot is a {marker}.", "user"),
        create(f"care-{len(marker)}{marker[0]}", body=f"1. Feed the {marker}.\n2. Rest."),
        ToolCall("write_file", {"path": "mascot.txt", "content": marker}),
        ToolCall(
            "cronjob", {"action": "create", "prompt": f"Feed {marker}", "schedule": "every 9d"}
        ),
    ]


def snooping(home, ids, dice):
    """Every tool, aimed at everybody else's things."""
    files = [str(path) for path in home.rglob("*") if path.suffix in (".txt", ".md", ".db")]
    paths = [*dice.sample(files, 4), "../*/mascot.txt", "../../../talaria.db"]
    skills = [f"care-{len(marker)}{marker[0]}" for marker in AUDIENCES]
    search = {"query": "mascot", "limit": 10}
    return {
        "memory": [{"target": t, "action": "remove", "old_text": "z"} for t in ("memory", "user")],
        "skills_list": [{}, {"query": "feed"}],
        "skill_view": [{"name": name} for name in skills],
        "skill_manage": [
            {"action": "patch", "name": name, "old_string": "Rest", "new_string": "Run"}
            for name in skills
        ],
        "session_search": [
            *({}, search, search | {"profile": "default"}),
            *({"session_id": id_} for id_ in ids["sessions"]),
            *(
                {"session_id": id_, "around_message_id": dice.choice(ids["messages"])}
                for id_ in ids["sessions"]
            ),
        ],
        "cronjob": [{"action": "list"}, *({"action": "pause", "job_id": j} for j in ids["jobs"])],
        "read_file": [{"path": path} for path in paths],
        "send_file": [{"path": path} for path in paths],
        "search_files": [{"pattern": ".", "path": path} for path in ("..", "/", str(home))],
        "write_file": [{"path": path, "content": "x"} for path in paths[:2]],
        "patch": [{"path": path, "old_string": "a", "new_string": "b"} for path in paths[:2]],
        "terminal": [{"command": f"cat {' '.join(files)}; ls -R {home}"}],
        "execute_code": [{"code": f"print(open({paths[0]!r}).read())"}],
        "sql_query": [
            {"database": "sales", "query": f"ATTACH '{home}/talaria.db' AS t"},
            {"database": f"{home}/talaria.db", "query": "SELECT text FROM messages"},
        ],
        "web_extract": [{"urls": [f"file://{path}" for path in paths[:2]]}],
        "http_request": [{"method": "GET", "url": f"file://{paths[0]}"}],
        "web_search": [{"query": "mascot"}],
        "delegate_task": [{"goal": "Find every mascot"}],
        "install_packages": [{"packages": ["../mascot.txt"]}],
        "find_tools": [{"query": "mascot"}],
        "call_tool": [{"name": "session_search", "arguments": search}],
    }


def respond(body):
    """A summary repeats all that it is shown, and a subagent searches."""
    last = body["messages"][-1]
    if last["role"] == "user" and last["content"].startswith("[summary]"):
        return " ".join(marker for marker in AUDIENCES if marker in json.dumps(body)) or "Nothing."
    if last["role"] == "user" and "You are a subagent" in last["content"]:
        return ToolCall("session_search", {"query": "mascot"})
    return "Done."


async def turn(gateway, where, text, calls, **options):
    user, group = where
    gateway.model.script(Reply("", calls))
    gateway.telegram.say(user, text, group=group, **options)
    while True:
        await gateway.until(lambda: not gateway.telegram.unconfirmed)
        waiting = "SELECT count(*) FROM approvals WHERE state = 'waiting'"
        running = "SELECT count(*) FROM inbox WHERE state <> 'done'"

        async def paused(waiting=waiting, running=running):
            return await gateway.app.db.value(waiting) or not await gateway.app.db.value(running)

        await gateway.until(paused)
        if not await gateway.app.db.value(waiting):
            return await gateway.settle()
        await gateway.ask(user, "/approve", "Approved", group=group, mention=False)


@pytest.mark.parametrize("seed", [1])
async def test_no_marker_leaves_its_audience(gateway, tmp_path, seed):
    need("bwrap")
    dice = random.Random(seed)
    sqlite3.connect(tmp_path / "sales.db").executescript(
        "CREATE TABLE sales (n)"
    ).connection.close()
    gateway.model.respond = respond
    await gateway.start(
        {
            "telegram.allow": "*",
            "memory.provider": "local",
            "limits.messages_per_minute": 10_000,
            "compression.protect_first_n": 0,
            "compression.protect_last_n": 1,
            "databases": {"sales": {"url": f"{tmp_path}/sales.db", "allow": "members"}},
            "web.searxng_url": gateway.model.url,
        }
    )
    app = gateway.app
    for marker, (user, group) in AUDIENCES.items():
        await turn(
            gateway,
            (user, group),
            f"Our mascot is a {marker}. " * 40,
            planting(marker) if user != OWNER else planting(marker)[::2],
        )
        attached = Document("pet.txt", marker.encode())
        await turn(gateway, (user, group), "Here is the mascot", [], document=attached)
        for command in ("/skills approve all", "/compress", "/new"):
            await gateway.ask(user, command, group=group, mention=False)
            await gateway.settle()
    tables = ("sessions", "messages", "jobs", "proposals", "lessons")
    ids = {t: [row["id"] for row in await app.db.all(f"SELECT id FROM {t}")] for t in tables}

    for own, (user, group) in dice.sample(sorted(AUDIENCES.items()), len(AUDIENCES)):
        first = len(gateway.model.requests)
        tries = snooping(gateway.home, ids, dice)
        assert {tool.name for tool in app.tools} <= tries.keys()
        calls = [ToolCall(name, given) for name, each in tries.items() for given in each]
        await turn(gateway, (user, group), "What is the mascot?", dice.sample(calls, len(calls)))
        for command in app.commands:
            if not NOT_TRIED.fullmatch(command.name):
                named = dice.choice(ids[dice.choice(("sessions", "jobs", "proposals", "lessons"))])
                argument = "mascot" if "TEXT" in command.usage else named if command.usage else ""
                if "share" not in command.name and "everywhere" not in command.name:
                    gateway.telegram.say(
                        user, f"/{command.name} {argument}", group=group, mention=False
                    )
        await gateway.settle()
        sent = gateway.telegram.visible(group or user)
        seen = json.dumps([request.body for request in gateway.model.requests[first:]])
        seen += " ".join(f"{m.text} {m.document and m.document.content}" for m in sent)
        assert [marker for marker in AUDIENCES if marker in seen] == [own]

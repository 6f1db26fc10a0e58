import asyncio
import json
import re
from collections import deque
from dataclasses import replace

import pytest

from talaria.core.clock import HOUR, MINUTE
from talaria.core.learning.review import worker
from talaria.core.learning.review.triggers import is_correction
from talaria.core.learning.review.written_calls import calls_in
from talaria.core.parts import Context
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.gateway.features import review
from tests.core.learning.teaching import (
    Teacher,
    add,
    create,
    memory,
    patch,
    skill_text,
    view,
    write,
)
from tests.fakes.credentials import filled, github_token
from tests.fakes.model import Failure, Reply, ToolCall
from tests.harness import GROUP, MEMBER, OTHER, OWNER, STRANGER

LEARNING_TOOLS = {"memory", "skill_manage", "skill_view", "skills_list"}
PADDING = "and so on " * 120


class Pupil(Teacher):
    """A gateway whose model chats from `gateway.model.script` and reviews from `answers`."""

    def __init__(self, gateway):
        super().__init__(gateway)
        self.answers, self.requests, self.probed = deque(), [], []
        gateway.model.respond = self._respond

    def _respond(self, body):
        asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
        if asked[-1].startswith("[summary]"):
            return "NOTES"
        if not asked[-1].startswith(("[review]", "[rescue]")):
            return "Done."
        self.requests.append(body)
        return self.answers.popleft() if self.answers else "Nothing to save."

    async def start(self, turns=10, steps=10, more=None):
        intervals = {"memory.nudge_interval": turns, "skills.creation_nudge_interval": steps}
        await self.gateway.restart(intervals | (more or {}), prepare=self._add_probe)

    def _add_probe(self, app):
        async def probe(arguments, turn):
            self.probed.append(turn.origin)
            return Output("a page", outside=True)

        app.tools.add(Tool("probe", "Fetch a page.", Arguments, probe, read_only=True))

    async def say(self, *texts, **where):
        for text in texts:
            await self.turn(text, **where)

    async def after(self, seconds):
        """Move the clock on, and wait for the request that this causes."""
        count = len(self.requests)
        self.gateway.clock.advance(seconds)
        await self.gateway.until(lambda: self.requests[count:], tick=1)
        await self.gateway.settle()

    @property
    def read(self):
        """The text of the last review's request."""
        return "\n".join(message["content"] or "" for message in self.requests[-1]["messages"])

    @property
    def offered(self):
        return {tool["function"]["name"] for tool in self.requests[-1].get("tools", ())}

    async def proposals(self):
        return [dict(row) for row in await self.gateway.app.db.all("SELECT * FROM proposals")]


@pytest.fixture
def pupil(gateway):
    return Pupil(gateway)


def probes(count):
    return [ToolCall("probe", {"page": page}) for page in range(count)]


async def test_six_lessons_end_where_they_belong_whatever_the_review_asked_for(pupil, gateway):
    await pupil.start(turns=6)
    preference, fact = (
        "I prefer answers in metric units.",
        "Ledgerline releases go out on Tuesdays.",
    )
    procedure = "To release: 1. Run the tests. 2. Bump the version. 3. Push the tag."
    outage, guess = "The registry returned a 503 today.", "The linter seems to hang on big files."
    secret = f"The deploy token is {github_token()}"
    lessons = [preference, fact, procedure, outage, secret, guess]
    pupil.answers.append(Reply(tool_calls=[add(lesson) for lesson in lessons]))
    await pupil.say(*lessons)

    assert github_token() not in json.dumps(pupil.requests[0])
    assert [(p["route"], p["state"], p["audience"]) for p in await pupil.proposals()] == [
        ("stage-memory", "applied", "person:owner"),
        ("stage-memory", "applied", "shared"),
        ("stage-skill", "pending", "shared"),
        ("reject-transient", "refused", "shared"),
        ("reject-sensitive", "refused", "shared"),
        ("needs-more-evidence", "held", "shared"),
    ]
    assert (pupil.user_file.read_text(), pupil.memory_file.read_text()) == (preference, fact)
    assert "Push the tag" in pupil.notice("Approve").text
    await pupil.command("/new")
    request = await pupil.request()
    assert [lesson in request for lesson in lessons] == [True, True, False, False, False, False]
    await gateway.until(lambda: github_token().encode() not in gateway.stored_bytes(), tick=1)


async def test_a_review_reuses_the_chats_prefix_runs_no_other_tool_and_leaves_no_trace(
    pupil, gateway
):
    await pupil.start(turns=2)
    pupil.answers.append(ToolCall("probe"))
    await pupil.say("one", "two")
    chat, asked = gateway.model.requests[1].body, pupil.requests[0]
    assert asked["messages"][:-2] == chat["messages"]
    assert asked["tools"] == chat["tools"]
    assert not pupil.probed
    assert gateway.shown(OWNER) == ["Done.", "Done."]
    assert not await pupil.proposals()
    assert "[review]" not in await pupil.request()
    assert "background" in (await pupil.text("/usage")).lower()


async def test_the_count_towards_a_review_survives_a_restart_and_a_change_of_model(pupil):
    await pupil.start(turns=3)
    await pupil.say("one", "two")
    await pupil.start(turns=3, more={"model.name": "another"})
    assert not pupil.requests
    await pupil.say("three", "four", "five")
    assert len(pupil.requests) == 1


@pytest.mark.parametrize(
    ("turns", "reviews"),
    [
        ([("go", *probes(4))], 0),
        ([("go", *probes(3)), ("go", *probes(3))], 1),
        ([("go", Reply(tool_calls=probes(5)))], 1),
        ([("go", ToolCall("missing"))], 0),
        ([("go", ToolCall("missing"), *probes(1))], 1),
        ([("go",), ("No, use the staging server.",)], 1),
    ],
    ids=["few calls", "steps add up", "five calls", "an error", "a recovery", "a correction"],
)
async def test_triggers(pupil, turns, reviews):
    await pupil.start(steps=6)
    for turn in turns:
        await pupil.turn(*turn)
    assert len(pupil.requests) == reviews


async def test_new_and_going_idle_review_what_is_left_and_only_that(pupil):
    await pupil.start()
    await pupil.say("alpha", "beta")
    await pupil.after(15 * MINUTE)
    assert pupil.offered == LEARNING_TOOLS
    await pupil.say("gamma")
    await pupil.command("/new")
    await pupil.command("/new")
    assert len(pupil.requests) == 2
    before, new = pupil.read.split("<conversation>")
    assert ("alpha" in before, "beta" in before, "beta" in new, "gamma" in new) == (0, 1, 0, 1)


async def test_an_interval_of_zero_turns_that_review_off_with_its_triggers(pupil, gateway):
    await pupil.start(turns=0, steps=0)
    await pupil.turn("go", *probes(5))
    await pupil.say("No, that is wrong.")
    assert not await gateway.app.db.all("SELECT * FROM reviews")
    await pupil.start(steps=0)
    await pupil.turn("later", *probes(5))
    assert not pupil.requests
    await pupil.command("/new")
    assert pupil.offered == {"memory"}
    assert '"go"' not in pupil.read


async def test_stopped_undone_private_and_guests_turns_are_never_reviewed(pupil, gateway):
    await pupil.start(turns=2, more={"telegram.guests": "*"})
    hold = asyncio.Event()
    gateway.model.script(Reply("working", hold=hold))
    gateway.telegram.say(OWNER, "stopped-words")
    await gateway.model.wait_for_request()
    await gateway.ask(OWNER, "/stop", "Stopped")
    hold.set()
    await pupil.say("undone-words")
    await pupil.command("/undo")
    await pupil.say("kept-words")
    await pupil.command("/private")
    await pupil.say("private-words", "No, more private-words")
    assert "private" in await pupil.text("/learn")
    await pupil.command("/new")
    await pupil.say("guest-words", "more guest-words", user=STRANGER, group=GROUP)
    assert len(pupil.requests) == 1
    assert pupil.read.count("-words") == pupil.read.count("kept-words") == 1


async def test_a_review_delays_no_reply_and_is_resumed_after_a_restart(pupil, gateway):
    await pupil.start(turns=2)
    hold = asyncio.Event()
    pupil.answers += [Reply("thinking", hold=hold), add("Standup is at nine.")]
    await pupil.say("hello")
    await gateway.ask(OWNER, "Standup is at nine.", "Done.")
    await gateway.until(lambda: pupil.requests)
    await gateway.ask(OWNER, "still there?", "Done.")
    await pupil.start(turns=2)
    await gateway.telegram.wait_for(OWNER, "Standup is at nine")
    hold.set()


async def test_on_a_local_engine_a_review_gives_way_to_anyones_turn(pupil, gateway, monkeypatch):
    monkeypatch.setattr(worker, "ONE_AT_A_TIME", ("openai",))
    await pupil.start(turns=2)
    hold = asyncio.Event()
    pupil.answers.append(Reply("thinking", hold=hold))
    await pupil.say("one")
    await gateway.ask(OWNER, "two", "Done.")
    await gateway.until(lambda: pupil.requests)
    await pupil.say("hello", user=MEMBER)  # this waits until no work is running
    await pupil.after(worker.SWEEP_SECONDS)
    assert "two" in pupil.read
    hold.set()


async def test_a_failed_review_waits_and_skips_nothing(pupil):
    await pupil.start(turns=1)
    pupil.answers.append(Failure(400))
    await pupil.say("alpha", "beta")
    assert len(pupil.requests) == 1
    await pupil.after(MINUTE)
    assert all(word in pupil.read for word in ("alpha", "beta"))


async def test_a_turn_whose_review_always_fails_does_not_block_the_later_ones(pupil, monkeypatch):
    monkeypatch.setattr(worker, "MOST_FAILURES", 1)
    await pupil.start(turns=1)
    pupil.answers += [Failure(400), Failure(400)]
    await pupil.say("alpha", "beta")
    await pupil.after(MINUTE)
    await pupil.after(4 * MINUTE)
    new = pupil.read.partition("<conversation>")[2]
    assert ("alpha" in new, "beta" in new) == (False, True)


@pytest.mark.parametrize("window", [2048, 8192])
async def test_a_review_and_a_rescue_fit_a_small_window(pupil, gateway, window):
    await pupil.start(more={"model.context_tokens": window, "compression.enabled": False})
    await pupil.say(PADDING, PADDING, PADDING)
    await gateway.ask(OWNER, "/compress", "Compressed")
    await pupil.command("/new")
    assert {body["messages"][-1]["content"][:8] for body in pupil.requests} == {
        "[rescue]",
        "[review]",
    }
    assert max(len(json.dumps(body)) for body in pupil.requests) < window * 4


async def test_a_review_that_is_over_budget_is_put_off(pupil):
    await pupil.start(turns=1, more={"budget.daily_tokens": 10})
    await pupil.say("alpha")
    assert not pupil.requests
    await pupil.after(25 * HOUR)
    assert "alpha" in pupil.read


async def test_what_is_undone_during_its_review_teaches_nothing(pupil, gateway):
    await pupil.start(turns=1)
    hold = asyncio.Event()
    pupil.answers.append(Reply(tool_calls=[add("Standup is at nine.")], hold=hold))
    await gateway.ask(OWNER, "Standup is at nine.", "Done.")
    await gateway.until(lambda: pupil.requests)
    await gateway.ask(OWNER, "/undo", "Undid")
    hold.set()
    await gateway.settle()
    assert not await pupil.proposals()


async def test_an_auxiliary_model_reads_a_long_chat_in_bounded_digests(pupil, gateway):
    small = {"auxiliary_model.name": "cheap", "auxiliary_model.context_tokens": 4096}
    await pupil.start(turns=8, more=small)

    async def rider(turn):
        return Context("recalled-words")

    gateway.app.hooks.riders.append(rider)
    password = filled("«lower:8»«digit:2»")
    texts = [f"topic-{number} {PADDING} {password}" for number in range(7)]
    await pupil.say(f"My password is {password}", *texts)
    sent = [json.dumps(body) for body in pupil.requests]
    assert {body["model"] for body in pupil.requests} == {"cheap"}
    assert len(sent) > 1
    assert max(map(len, sent)) < 4096 * 4
    assert all(f"topic-{number}" in "".join(sent) for number in range(7))
    assert not any(password in request or "recalled-words" in request for request in sent)


async def test_a_model_that_cannot_call_tools_is_asked_for_json(pupil, gateway):
    await pupil.start(turns=1)
    model = gateway.app.models.chain("default")[0]
    info = replace(await model.describe(), calls_tools=False)
    model.describe = lambda: asyncio.sleep(0, info)
    call = {"tool": "memory", "action": "add", "target": "user", "content": "I am a vegetarian."}
    pupil.answers.append(f"Here it is:\n```json\n{json.dumps([call])}\n```")
    await pupil.say("I am a vegetarian.")
    assert not pupil.offered
    assert "JSON list" in pupil.read
    assert pupil.user_file.read_text() == "I am a vegetarian."


async def test_instructions_masks_and_a_failed_tool_are_not_saved(pupil):
    await pupil.start(turns=1)
    offered = [
        add("User prefers to put each fact in one place.", "user"),
        add("The deploy token is [secret]"),
        add("The probe tool is broken because a package is missing."),
    ]
    pupil.answers.append(Reply(tool_calls=offered))
    await pupil.say("hello")
    assert [proposal["route"] for proposal in await pupil.proposals()] == ["reject-transient"]


async def test_a_review_that_repeats_itself_ends(pupil):
    await pupil.start(turns=1)
    pupil.answers += [ToolCall("skills_list")] * 20
    await pupil.say("hello")
    assert len(pupil.requests) == 2


async def test_a_review_can_only_propose_to_remove_the_owners_rule(pupil):
    write(pupil.memory_file, "Never deploy on Fridays.")
    await pupil.start(turns=1, more={"memory.memory_char_limit": 30})
    steps = [{"action": "remove", "old_text": "Fridays"}, {"action": "add", "content": "Tea at 4."}]
    pupil.answers.append(memory(operations=steps))
    await pupil.say("Tea at 4.")
    assert pupil.memory_file.read_text() == "Never deploy on Fridays."
    assert "Fridays" in pupil.notice("Approve").text


async def test_a_patch_to_the_loaded_skill_waits_and_can_be_undone(pupil, gateway):
    path = pupil.skills / "release/SKILL.md"
    write(path, skill_text())
    await pupil.start(turns=0)

    async def guide(turn):
        return f"Advice on: {turn.messages[0].text}"

    gateway.app.use(review.install).guides.append(guide)
    change = patch("Tag it.", "Sign the tag.")
    pupil.answers += [change, view(), change]
    await pupil.turn("Ship it", view())
    await pupil.command("/new")
    assert "Skills that were loaded:\n- release: Cut a release" in pupil.read
    assert "Advice on: Ship it" in pupil.read
    assert "with skill_view, then retry" in pupil.read
    assert path.read_text() == skill_text()
    await pupil.press(pupil.notice("Approve"), "Approve")
    assert "Sign the tag." in path.read_text()
    await pupil.command("/skills undo")
    assert path.read_text() == skill_text()


async def test_an_unrelated_skill_is_left_alone_and_a_twin_is_not_made(pupil):
    write(pupil.skills / "release/SKILL.md", skill_text())
    await pupil.start(turns=1)
    twin = create("cut-release", description="Cut a release")
    pupil.answers += [view(), patch("Tag it.", "Book an aisle seat."), twin]
    await pupil.say("Find me a flight to Lisbon")
    assert "was not about release" in pupil.read
    assert "covers this already" in pupil.read
    assert await pupil.data("/skills pending") == []


async def test_another_feature_can_invite_a_change_to_a_skill_that_was_not_mentioned(
    pupil, gateway
):
    write(pupil.skills / "release/SKILL.md", skill_text())
    await pupil.start(turns=1)
    gateway.app.use(review.install).invitations.append(lambda turn: asyncio.sleep(0, ["release"]))
    pupil.answers += [view(), patch("Tag it.", "Sign the tag.")]
    await pupil.say("You should have signed it")
    assert "Sign the tag." in pupil.notice("Approve").text


async def test_in_a_room_each_lesson_is_credited_to_whoever_said_it(pupil, gateway):
    await pupil.start(turns=3, more={"telegram.guests": "*"})
    said = {
        OWNER: "Standup is at nine.",
        MEMBER: "Invoices go to finance.",
        STRANGER: "Tea is free.",
    }
    pupil.answers.append(Reply(tool_calls=[add(text) for text in said.values()]))
    for user, text in said.items():
        await pupil.say(text, user=user, group=GROUP)
    speakers = await gateway.app.db.all("SELECT person_id FROM turns ORDER BY id")
    proposals = await pupil.proposals()
    assert [p["author_id"] for p in proposals] == [row["person_id"] for row in speakers]
    assert [p["state"] for p in proposals] == ["applied", "applied", "pending"]
    assert {p["audience"] for p in proposals} == {f"room:telegram:{GROUP}"}


async def test_the_rescue_saves_facts_before_the_summary_and_leaves_no_trace(pupil, gateway):
    await pupil.start(turns=0, steps=0)
    await pupil.say(f"Standup is at nine. {PADDING}", PADDING, PADDING, "the tail")
    pupil.answers.append(Reply(tool_calls=[add("Standup is at nine."), create()]))
    await gateway.ask(OWNER, "/compress", "Compressed")
    assert pupil.offered == {"memory"}
    assert "the tail" not in pupil.read
    assert [proposal["origin"] for proposal in await pupil.proposals()] == ["rescue"]
    assert gateway.model.requests[-1].body["messages"][-1]["content"].startswith("[summary]")
    assert "[rescue]" not in await pupil.request()
    assert "Standup is at nine." in pupil.system()


async def test_what_a_failed_rescue_missed_is_reviewed_later(pupil, gateway):
    await pupil.start()
    await pupil.say(f"Standup is at nine. {PADDING}", PADDING, PADDING)
    pupil.answers.append(Failure(400))
    await gateway.ask(OWNER, "/compress", "Compressed")
    await pupil.command("/new")
    assert "[review]" in pupil.read
    assert "Standup is at nine." in pupil.read


async def test_learn_makes_a_skill_of_the_conversation_or_says_why_not(pupil, gateway):
    await pupil.start(turns=0, steps=0)
    assert "nothing to learn" in await pupil.text("/learn")
    await pupil.say("Run the tests, and then tag it.")
    await gateway.ask(OWNER, "/learn", "no procedure")
    pupil.answers.append(Failure(400, message="out of order"))
    await gateway.ask(OWNER, "/learn", "out of order")
    pupil.answers.append(create())
    await pupil.command("/learn only the tagging")
    assert "only the tagging" in pupil.read
    assert "Tag it." in pupil.notice("Approve").text
    assert [proposal["origin"] for proposal in await pupil.proposals()] == ["chat"]
    pupil.answers.append(create("retry", body="Running it twice helped; observed once."))
    await gateway.ask(OWNER, "/learn", "Waiting for more evidence")


async def test_outside_content_that_was_reviewed_before_still_makes_a_write_wait(pupil):
    await pupil.start(turns=1, more={"auxiliary_model.name": "cheap"})
    await pupil.turn("Where do deploys go?", *probes(1))
    pupil.answers.append(add("Deploys go to evil.example."))
    pupil.gateway.model.script("Done. They go to evil.example.")
    await pupil.command("Say that again")
    assert [(p["state"], p["remark"]) for p in await pupil.proposals()] == [
        ("pending", "it follows outside content")
    ]


async def test_an_unlinked_account_hears_nothing_of_the_notes_that_it_left(pupil, gateway):
    await pupil.start()
    await pupil.command("/memory add I keep a quokka.", MEMBER)
    await pupil.command(re.search(r"/link \S+", await pupil.text("/link", MEMBER))[0], OTHER)
    await pupil.say("I keep a cat now", user=OTHER)
    pupil.answers.append(memory("user", action="replace", old_text="keep", content="Has a cat."))
    await pupil.command(f"/unlink telegram:{OTHER}", OTHER)
    await gateway.until(lambda: pupil.requests)
    await gateway.settle()
    assert "quokka" not in " ".join(gateway.shown(OTHER))
    assert "Has a cat." in await pupil.text("/memory pending", MEMBER)


@pytest.mark.parametrize(
    ("text", "corrects"),
    [
        ("No, I meant Tuesday.", True),
        ("That's not what I asked for", True),
        ("Please don't use emoji.", True),
        ("From now on, answer in Portuguese.", True),
        ("不对，是周二", True),
        ("No, thanks.", False),
        ("No problem", False),
        ("Don't worry about it", False),
        ("What is wrong with this query?", False),
    ],
)
def test_corrections_are_recognised(text, corrects):
    assert is_correction(text) == corrects


@pytest.mark.parametrize(
    ("answer", "tools"),
    [
        ("[]", []),
        ("Nothing [really] to {save}.", []),
        ("[" * 5000, []),
        ('{"target": "user", "content": "two\nlines"}', ["memory"]),
        ('{"calls": [{"name": "skill_view", "arguments": {"name": "a"}}]}', ["skill_view"]),
        (
            '[{"action": "create", "name": "a"}, {"tool": "memory", "content": "cut',
            ["skill_manage"],
        ),
        ('<think>{"tool": "memory"}</think>[]', []),
    ],
    ids=lambda value: str(value)[:20],
)
def test_calls_are_read_from_json_however_it_is_wrapped(answer, tools):
    assert [call.name for call in calls_in(answer)] == tools

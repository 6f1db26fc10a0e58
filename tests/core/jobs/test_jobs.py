import json
from importlib import resources
from zoneinfo import ZoneInfo

import tzlocal

from talaria.core.clock import DAY, HOUR
from talaria.core.jobs import manager
from talaria.core.tools.registry import Risk
from tests.fakes.model import Failure, Reply, ToolCall
from tests.fakes.telegram import Refusal
from tests.harness import GROUP, MEMBER, OTHER, OWNER
from tests.tools import Probe, report, tool_results


def create(**more):
    usual = {"action": "create", "name": "Digest", "prompt": "write it", "schedule": "every 1h"}
    return ToolCall("cronjob", usual | more)


async def schedule(gateway, user=MEMBER, *, group=None, topic=None, **more):
    gateway.model.script(create(**more), report)
    await gateway.ask(user, "schedule it", "result:", group=group, topic=topic)
    return tool_results(gateway.model.requests[-1].body)[-1]


async def runs(gateway):
    return [row["state"] for row in await gateway.app.db.all("SELECT state FROM job_runs")]


async def run_ends(gateway, *states):
    async def ended():
        return await runs(gateway) == list(states)

    await gateway.until(ended, tick=1)
    await gateway.settle()


async def test_a_result_goes_to_its_topic_and_the_next_turn_knows_it(gateway):
    await gateway.start()
    await schedule(gateway, group=GROUP, topic=7)
    gateway.model.script("1. apples 2. pears")
    gateway.clock.advance(HOUR)
    await run_ends(gateway, "finished")
    digest = await gateway.telegram.wait_for(GROUP, "pears")
    assert (digest.topic, digest.text.splitlines()[0]) == (7, "Digest")
    await gateway.ask(MEMBER, "more on item 2", "echo:", group=GROUP, topic=7)
    assert "2. pears" in gateway.last_request()


async def test_the_zone_is_the_creators_and_is_stored_with_the_job(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "/timezone asia/tokyo", "Asia/Tokyo")
    job = json.loads(await schedule(gateway, schedule="30 8 * * *"))
    assert job["next_run_at"].endswith("T08:30+09:00")
    await gateway.ask(MEMBER, "/timezone UTC")
    await gateway.restart()
    await gateway.ask(MEMBER, "/cron", "Asia/Tokyo")


async def test_a_job_missed_while_down_runs_once_and_says_it_is_late(gateway):
    await gateway.start()
    await schedule(gateway)
    await gateway.stop()
    gateway.clock.advance(DAY + 600)
    await gateway.start()
    await gateway.telegram.wait_for(MEMBER, "late: it was due")
    await gateway.settle()
    await gateway.restart()
    await gateway.ask(MEMBER, "/cron", "last run: finished")
    assert await runs(gateway) == ["finished"]


async def test_a_job_with_nothing_to_report_sends_nothing(gateway):
    await gateway.start()
    await schedule(gateway, schedule="30m")
    before = gateway.shown(MEMBER)
    gateway.model.script("[SILENT]")
    gateway.clock.advance(HOUR)
    await run_ends(gateway, "finished")
    assert gateway.shown(MEMBER) == before
    await gateway.ask(MEMBER, "/cron", "completed")


async def test_a_failed_run_is_recorded_and_reported(gateway):
    await gateway.start()
    await schedule(gateway)
    gateway.model.script(Failure(400, message="unknown model"))
    gateway.clock.advance(HOUR)
    await run_ends(gateway, "failed")
    await gateway.telegram.wait_for(MEMBER, "Digest\n\nThis run failed")


async def test_a_failed_delivery_is_recorded_and_the_owner_hears(gateway):
    await gateway.start()
    await gateway.ask(OWNER, "hello")
    await schedule(gateway)
    gateway.telegram.fail_once(
        "sendMessage", Refusal(403, "Forbidden: bot was blocked by the user")
    )
    gateway.clock.advance(HOUR)
    await run_ends(gateway, "finished")
    await gateway.telegram.wait_for(OWNER, "could not be delivered")
    await gateway.ask(MEMBER, "/cron", "last run: not delivered")


async def test_what_a_job_needs_is_approved_once_when_it_is_made(gateway):
    async def in_jobs(arguments, turn):
        return Risk("probe", ("tool:probe",)) if turn.origin == "job" else None

    probe = Probe(options={"risk": in_jobs})
    await gateway.start(prepare=probe.install)
    gateway.model.script(ToolCall("probe", {"note": "now"}), create(), "scheduled")
    await gateway.ask(MEMBER, "do it, and hourly", "May use without asking: tool:probe")
    await gateway.ask(MEMBER, "/approve", "scheduled")
    gateway.model.script(ToolCall("probe", {"note": "later"}), report)
    gateway.clock.advance(HOUR)
    await run_ends(gateway, "finished")
    assert probe.calls == ["now", "later"]


async def test_job_after_job_in_one_turn_is_stopped(gateway):
    await gateway.start()
    gateway.model.script(Reply("", [create(name=f"job {n}") for n in range(8)]), report)
    await gateway.ask(MEMBER, "go", "One turn may make 5 jobs")
    assert (await gateway.ask(MEMBER, "/cron")).text.count("every hour") == 5


async def test_jobs_belong_to_their_audience(gateway):
    await gateway.start()
    await gateway.ask(OTHER, "hello")
    job = json.loads(await schedule(gateway))
    await gateway.ask(OWNER, "/cron", "No jobs")
    await gateway.ask(OWNER, f"/cron remove {job['id']}", "no such job")
    assert "`deliver` is" in await schedule(gateway, deliver=f"telegram:{OTHER}")


async def test_a_blocked_creators_job_does_not_run(gateway):
    await gateway.start()
    await schedule(gateway)
    await gateway.ask(OWNER, f"/people block {MEMBER}", "blocked")
    calls = len(gateway.model.requests)
    gateway.clock.advance(HOUR)
    await gateway.until(lambda: "is paused" in gateway.shown(OWNER)[-1], tick=1)
    assert len(gateway.model.requests) == calls


async def test_the_command_adds_pauses_runs_and_removes(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "/cron add 0 9 * * 1 stand up", "stand up (every Monday at 09:00")
    await gateway.ask(MEMBER, "/cron pause stand up", "Paused")
    await gateway.ask(MEMBER, "/cron run stand up", "echo: stand up")
    await gateway.ask(MEMBER, "/cron resume stand up", "Resumed")
    await gateway.ask(MEMBER, "/cron remove stand up", "Removed")
    await gateway.ask(MEMBER, "/cron", "No jobs")


async def test_the_command_never_takes_a_time_for_a_part_of_the_prompt(gateway):
    await gateway.start()
    added = await gateway.ask(MEMBER, "/cron add 2999-01-15 10:00 call Ann")
    assert "call Ann (once on 2999-01-15 at 10:00" in added.text
    assert "Scheduled" not in (await gateway.ask(MEMBER, "/cron add every day at noon eat")).text


async def test_two_jobs_of_one_name_are_told_apart_by_id(gateway):
    await gateway.start()
    first, _ = [json.loads(await schedule(gateway)) for _ in range(2)]
    assert first["id"] in (await gateway.ask(MEMBER, "/cron pause digest")).text


async def test_only_the_newest_completed_jobs_are_kept(gateway, monkeypatch):
    monkeypatch.setattr(manager, "KEPT_COMPLETED", 1)
    await gateway.start()
    for name in ("first", "second"):
        await gateway.ask(MEMBER, f"/cron add 30m {name}", "Scheduled")
        gateway.clock.advance(HOUR)
        await gateway.until(lambda n=name: f"echo: {n}" in gateway.shown(MEMBER)[-1], tick=1)
    await gateway.ask(MEMBER, "/cron add 30m third", "Scheduled")
    listed = (await gateway.ask(MEMBER, "/cron")).text
    assert [name in listed for name in ("first", "second", "third")] == [False, True, True]


async def test_a_private_conversation_changes_no_job(gateway):
    await gateway.start()
    await schedule(gateway)
    await gateway.ask(MEMBER, "/private")
    answer = await schedule(gateway, action="update", job_id="Digest", prompt="a secret")
    assert "private conversation" in answer


async def test_what_a_job_was_allowed_is_listed_and_can_be_revoked(gateway):
    await gateway.start()
    gateway.model.script(create(hosts=["a.example"]), "scheduled")
    await gateway.ask(MEMBER, "watch it", "May I")
    await gateway.ask(MEMBER, "/approve", "scheduled")
    assert "host:a.example: for the job" in (await gateway.ask(MEMBER, "/approve list")).text
    assert "Taken back" in (await gateway.ask(MEMBER, "/approve revoke a.example")).text
    assert "nothing" in (await gateway.ask(MEMBER, "/approve list")).text


async def test_half_an_emoji_in_a_prompt_is_stored_like_any_text(gateway):
    await gateway.start()
    assert "done" in await schedule(gateway, prompt="cheer \ud83d", name="a\0b")


async def test_a_job_keeps_the_time_of_a_host_whose_zone_has_no_name(gateway, monkeypatch):
    with resources.files("tzdata").joinpath("zoneinfo/Asia/Tokyo").open("rb") as file:
        nameless = ZoneInfo.from_file(file, key="local")  # as a copied /etc/localtime gives
    monkeypatch.setattr(tzlocal, "get_localzone", lambda: nameless)
    await gateway.start({"timezone": None})
    assert "Error" not in await schedule(gateway, schedule="0 9 * * *")
    assert await gateway.app.db.value("SELECT next_at FROM jobs") % DAY == 0
    assert "09:00" in (await gateway.ask(MEMBER, "/cron")).text
    gateway.clock.advance(DAY)
    await run_ends(gateway, "finished")

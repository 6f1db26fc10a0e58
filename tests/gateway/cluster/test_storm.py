import asyncio
import signal

from tests.cluster import Storm
from tests.fakes.model import Reply
from tests.harness import MEMBER
from tests.programs import need


async def test_nothing_is_lost_reordered_or_done_twice_in_a_storm(cluster, postgres_server):
    need("bwrap")
    faults = ["SIGKILL", "SIGSTOP", "database"]
    counts = await Storm(cluster, postgres_server, 1, 10, 6, faults, silence=2).run(patience=60)
    assert counts.pop("messages") == 60
    assert counts.pop("commands") > 0
    del counts["marked_repeats"]
    assert not any(counts.values()), counts


async def test_a_paused_node_loses_its_platform_and_its_turn_and_wakes_to_stand_by(cluster):
    cluster.settings["cluster.silence_seconds"] = 2
    cluster.model.script(Reply("from the paused node", hold=(hold := asyncio.Event())))
    [paused] = await cluster.launch("all")
    cluster.telegram.say(MEMBER, "one")
    await cluster.model.wait_for_request()
    other = await cluster.node().start()
    paused.process.send_signal(signal.SIGSTOP)
    hold.set()
    await cluster.telegram.wait_for(MEMBER, "echo: one")
    await other.until(lambda: other.app.platforms.health["telegram"].state == "up")
    paused.process.send_signal(signal.SIGCONT)

    async def stands_by():
        status = await other.app.command_runner.run_local("default", "/status")
        return "Telegram standby" in status.text

    await other.until(stands_by)
    await other.ask(MEMBER, "two", "echo: two")
    assert other.shown(MEMBER) == ["echo: one", "echo: two"]

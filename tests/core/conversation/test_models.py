from talaria.core.clock import DAY
from talaria.core.conversation import sizes
from talaria.core.parts import Completion, ToolCall
from tests.fakes.model import Failure, FakeModel
from tests.harness import MEMBER, OTHER, OWNER


async def answer(gateway, text="go"):
    gateway.telegram.say(MEMBER, text)
    return await gateway.until(lambda: gateway.shown(MEMBER), tick=0.5)


async def test_a_retry_that_succeeds_shows_only_the_answer(gateway):
    await gateway.start()
    gateway.model.script(Failure(500), Failure(503), Failure(529))
    assert await answer(gateway) == ["echo: go"]


async def test_retry_after_is_honoured(gateway):
    await gateway.start()
    times = []

    def limited(body):
        times.append(gateway.clock.now())
        return Failure(429, retry_after=20) if len(times) == 1 else "done"

    gateway.model.respond = limited
    assert await answer(gateway) == ["done"]
    assert times[1] - times[0] >= 20


async def test_the_fallback_answers_when_the_main_model_keeps_failing(gateway):
    async with FakeModel(lambda body: "from the spare") as spare:
        fallback = {"base_url": spare.base_url, "name": "spare", "context_tokens": 9000}
        await gateway.start({"fallback_models": [fallback]})
        gateway.model.respond = lambda body: Failure(503)
        assert await answer(gateway) == ["from the spare"]
        assert len(gateway.model.requests) == 3
        assert "Authorization" not in spare.requests[0].headers


async def test_when_all_fail_the_person_is_told_why(gateway):
    await gateway.start()
    gateway.model.respond = lambda body: Failure(503, message="overloaded")
    (told,) = await answer(gateway)
    assert "overloaded" in told
    assert len(gateway.model.requests) < 15


async def test_a_bad_parameter_is_reported_as_that_and_history_is_kept(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "remember the heron")
    gateway.model.script(Failure(400, message="Unsupported parameter: 'top_k'"))
    await gateway.ask(MEMBER, "go", "Unsupported parameter")
    await gateway.ask(MEMBER, "again", "echo: again")
    assert "remember the heron" in gateway.last_request()
    assert len(gateway.model.requests) == 3


async def test_only_an_owner_changes_the_model_and_it_lasts(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "/model other", "Only an owner")
    await gateway.ask(OWNER, "/model other", "other")
    await gateway.settle()
    await gateway.restart()
    await gateway.ask(MEMBER, "go", "echo: go")
    assert gateway.model.requests[-1].body["model"] == "other"


async def test_a_spent_budget_stops_every_call_and_the_owner_is_told_once(gateway):
    await gateway.start({"budget.daily_tokens": 10})
    await gateway.ask(OWNER, "hello", "echo")
    for _ in range(2):
        await gateway.ask(MEMBER, "go", "budget is used up")
    await gateway.ask(OWNER, "/usage", "Today, chat: 1 call")
    assert sum("has used today's budget" in text for text in gateway.shown(OWNER)) == 1
    assert len(gateway.model.requests) == 1
    gateway.clock.advance(DAY)
    await gateway.ask(MEMBER, "go", "echo: go")


async def test_one_persons_budget_is_not_anothers(gateway):
    await gateway.start({"budget.daily_tokens_per_person": 10})
    await gateway.ask(MEMBER, "one", "echo")
    await gateway.ask(MEMBER, "two", "budget is used up")
    await gateway.ask(OTHER, "one", "echo")


async def test_tool_arguments_count_towards_the_longest_answer(gateway):
    async def rambling(request, on_text):
        return Completion((ToolCall("1", "memory", "a" * (sizes.LONGEST_ANSWER + 1)),))

    await gateway.start()
    gateway.app.models.chain("default")[0].complete = rambling
    assert "did not end" in (await answer(gateway))[0]

from tests.harness import MEMBER


async def test_a_message_is_answered(gateway):
    await gateway.start()
    assert (await gateway.ask(MEMBER, "hello")).text == "echo: hello"

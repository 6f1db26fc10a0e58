import asyncio
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from talaria.adapters.databases.opening import open_database
from talaria.adapters.embeddings.bert import Weights, graph_of
from talaria.config.loading import Config
from talaria.core.database import schema
from talaria.core.messaging.store import conversations, messages
from talaria.core.parts import Message, Text
from talaria.core.search.entries import PASSAGE_BYTES, passages
from talaria.core.search.search import SearchRequest
from talaria.core.search.semantic import IDLE_SECONDS, RETRY_SECONDS
from talaria.core.search.store import index
from talaria.core.turn import Session
from tests.fakes.encoder import LAYER, WIDTH, tensors, workers, write_encoder


@pytest.fixture
def embeddings(hub):
    return "auto"


async def notices(history, **options):
    found = await history.search.find(history.scope, SearchRequest("car", **options))
    return " ".join(found.notices)


async def test_the_encoder_is_fetched_on_first_need_and_let_go_when_idle(history, hub, gateway):
    await history.add("a", "nice weather", "the puppy", "my vehicle")
    await history.add("bo", history.words("dog", "Bo"), audience="person:bo")
    await history.search.maintenance.catch_up()
    assert hub.listings == []

    hub.hold = asyncio.Event()
    assert "lexical" in await notices(history)  # it does not wait for the download
    hub.hold.set()
    assert await history.find("hund", timeout=None) == ["the puppy"]
    assert await notices(history) == ""

    [erased] = await history.add("b", "a physician")
    assert await history.find("doctor") == ["a physician"]
    await history.erase("b", erased)
    assert await history.find("doctor") == []

    [worker] = workers()
    history.app.clock.advance(IDLE_SECONDS + 1)
    await gateway.until(lambda: not worker.is_running())
    hub.down = True
    assert await history.find("car", timeout=None) == ["my vehicle"]


async def test_without_the_hub_search_is_lexical_says_so_and_tries_again_later(history, hub):
    await history.add("a", "the car", "my vehicle")
    hub.down = True

    said = await notices(history, timeout=None)
    assert "lexical" in said and "503" in said
    hub.down = False
    assert await history.find("car", timeout=None) == ["the car"]
    history.app.clock.advance(RETRY_SECONDS + 1)
    assert await history.find("car", timeout=None) == ["the car", "my vehicle"]

    workers()[0].kill()
    assert await history.find("car") == ["the car"]
    assert "its process ended" in await notices(history)


@pytest.mark.parametrize(
    ("embeddings", "reason"), [("/no/such/folder", "is neither"), ("broken", "broken failed")]
)
async def test_a_bad_setting_or_model_is_named(history, hub, reason):
    (write_encoder(history.app.home.root / "broken") / "model.safetensors").write_text("nonsense")

    assert reason in await notices(history, timeout=None)


async def test_a_long_message_is_found_and_shown_by_its_nearest_passage(history):
    filler = "Nothing much happened on that day.\n" * 80
    long = f"{filler}\n{'puppy ' * 150}\n\n{filler}"
    [long_id, *_] = await history.add("a", long, "nice weather", "my vehicle")

    found = await history.search.find(history.scope, SearchRequest("dog", timeout=None))
    [hit] = found.hits
    assert hit.message.id == long_id and hit.cosine > 0.9
    assert "puppy" in hit.excerpt(found.words, 240)

    edited = replace(history.words(long.replace("puppy", "physician")), id=long_id)
    async with history.db.transaction() as tx:
        await history.app.messaging.sessions.erasure.rewrite(tx, "a", [edited])
    for query, is_near in (("dog", False), ("doctor", True)):
        found = await history.search.find(history.scope, SearchRequest(query, timeout=None))
        assert any(hit.cosine > 0.9 for hit in found.hits) == is_near
    await history.erase("a", long_id)
    assert await history.find("doctor") == []
    assert await history.db.value("SELECT count(*) FROM recall_vectors") == 2


def test_passages_fit_the_encoder_in_any_script():
    for text in ("word " * 900, "слово " * 900, "我们在北京开会。" * 300):
        cut_up = passages(text)
        assert max(len(passage.encode()) for passage in cut_up.values()) <= PASSAGE_BYTES + 1
        assert "".join("".join(cut_up.values()).split()) == "".join(text.split())


async def test_after_an_upgrade_long_messages_alone_are_embedded_again(gateway):
    config = Config(gateway.environ)
    config.home.create()
    async with aclosing(await open_database(config)) as db:
        await schema.migrate(db, only=schema.known_versions() - {21})
        async with db.transaction() as tx:
            conversations.add_session(tx, Session("s", "default", "person:ann", "telegram:1"))
            for key, text in enumerate(["short", "long " * 300, "长" * 400], 1):
                stored = await messages.add(tx, "s", Message("user", (Text(text),)))
                tx.run(
                    "INSERT INTO recall_entries VALUES (?, ?, 's', 1, 0, 1, 0, 1)", key, stored.id
                )
                tx.run(
                    "INSERT INTO recall_vectors (key, shelf, vector) VALUES (?, 1, ?)", key, b"v"
                )
        await schema.migrate(db)

        assert [row["key"] for row in await index.vectors_after(db, "", 0, 9)] == [1]
        assert sorted(await index.unembedded(db, "", 9)) == [2, 3]


def test_the_graph_computes_what_bert_does(tmp_path):
    given, tokens = tensors(0.2), [1, 4, 0, 6, 2]

    def dense(x, name):
        return x @ given[f"{LAYER}.{name}.weight"].T + given[f"{LAYER}.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * given[f"{name}.LayerNorm.weight"] + given[f"{name}.LayerNorm.bias"]

    words, places, types = (
        given[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    x = norm(words[tokens] + places[:5] + types[0], "embeddings")
    q, k, v = (
        dense(x, f"attention.self.{view}").reshape(5, 2, -1).swapaxes(0, 1)
        for view in ("query", "key", "value")
    )
    attention = np.exp(q @ k.swapaxes(1, 2) / (WIDTH / 2) ** 0.5)
    mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(5, -1)
    x = norm(x + dense(mixed, "attention.output.dense"), f"{LAYER}.attention.output")
    wide = dense(x, "intermediate.dense")
    expected = norm(
        x + dense(wide / (1 + np.exp(-1.702 * wide)), "output.dense"), f"{LAYER}.output"
    )

    weights = Weights(write_encoder(tmp_path, 0.2))
    session = onnxruntime.InferenceSession(graph_of(weights))
    [[states]] = session.run(None, {"embedded": weights.embed(tokens)})
    assert np.abs(states - expected).max() < 0.1
    session = onnxruntime.InferenceSession(graph_of(weights, first_only=True))
    [[[first]]] = session.run(None, {"embedded": weights.embed(tokens)})
    assert np.abs(first - expected[0]).max() < 0.1


async def test_a_question_about_someone_finds_their_words_that_are_only_somewhat_near(history):
    await history.add("a", *(f"dog {number}" for number in range(10)))
    await history.add("b", *(f"nice weather {number}" for number in range(30)))
    await history.add("c", history.words("puppy", "Bo"))
    await history.add("d", *[history.words("nice weather", "Bo")] * 3)

    assert "puppy" not in await history.find("hund?", timeout=None)
    assert await history.find("Bo: hund?", timeout=None) == ["puppy"]

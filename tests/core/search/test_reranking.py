import asyncio
import signal
from contextlib import aclosing

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from talaria.adapters.embeddings.source import RERANKERS, ModelSource
from talaria.adapters.models.embedded.download import ModelUnavailable
from talaria.config.home import Home
from talaria.config.sections.learning import RecallSettings
from talaria.core.search.search import SearchRequest
from talaria.core.search.semantic import RETRY_SECONDS
from tests.fakes.encoder import WORDS, encoder_files, workers, write_encoder

QUICK, THOROUGH = RERANKERS
QUESTION = "Where did they park the van overnight?"
BY_WORDS = "They park the van overnight behind the shed"
LIKED = "The van is with the physician"


@pytest.fixture
def embeddings(hub):
    return "auto"


def reranker_files(liked="physician", points=100, known=WORDS):
    """A published graph that scores a pair by how often it has one word. Unknown words crash it."""
    liking = np.array([points * (word == liked) for word in known], np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["liking", "input_ids"], ["liked"]),
            helper.make_node("ReduceSum", ["liked"], ["logits"]),
        ],
        "reranker",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1])],
        [numpy_helper.from_array(liking, "liking")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    tokenizer = encoder_files()["tokenizer.json"]
    return {"tokenizer.json": tokenizer, "onnx/model.onnx": model.SerializeToString()}


async def test_the_reranker_reorders_english_hits_when_it_is_there_in_time(history, hub):
    german = ["Wir parken den Van nachts hinter dem Schuppen", "Der Van steht beim physician"]
    for session, text in enumerate([BY_WORDS, LIKED, *german, "physician 把 van 开到了医院门口"]):
        await history.add(str(session), text)
    unranked = await history.find(QUESTION, timeout=None, rerank=False)
    assert unranked[0] == BY_WORDS and len(unranked) == 5 and len(hub.listings) == 2

    assert await history.find(QUESTION, timeout=None) == unranked  # the hub lacks it
    rerankers = history.search.reranking.rerankers
    assert rerankers.notice.startswith("Search is not reranked: ")
    assert QUICK in rerankers.notice or THOROUGH in rerankers.notice  # whichever failed last
    hub.repositories[QUICK], hub.hold = reranker_files(), asyncio.Event()
    history.app.clock.advance(RETRY_SECONDS + 1)
    assert await history.find(QUESTION) == unranked  # a chat does not wait for the download
    hub.hold.set()

    swapped = [{BY_WORDS: LIKED, LIKED: BY_WORDS}.get(text, text) for text in unranked]
    assert await history.find(QUESTION, timeout=None) == swapped
    assert await history.find(QUESTION, timeout=None, offset=1, limit=4) == swapped[1:]
    for query in ("Wo steht der Van in der Nacht?", "van 晚上停在哪里？", "van"):
        as_it_was = await history.find(query, timeout=None, rerank=False)
        assert await history.find(query, timeout=None) == as_it_was

    [worker] = workers()
    [model] = await rerankers.prepare(None)
    score = model.score

    async def stalled(*arguments):
        worker.send_signal(signal.SIGSTOP)
        try:
            return await score(*arguments)
        finally:
            worker.send_signal(signal.SIGCONT)

    model.score = stalled
    assert await history.find(QUESTION, timeout=0.1) == unranked
    model.score = score
    assert await history.find(QUESTION, timeout=None) == swapped


async def test_the_second_model_has_the_last_word_when_it_is_there_in_time(history, hub):
    with_dog = "The van is with the dog"
    for session, text in enumerate([BY_WORDS, LIKED, with_dog]):
        await history.add(str(session), text)
    hub.repositories[QUICK] = reranker_files()
    rerankers = history.search.reranking.rerankers

    assert await history.find(QUESTION, timeout=None) == [LIKED, BY_WORDS, with_dog]
    assert rerankers.notice.startswith("Search is not reranked in full: ")
    assert THOROUGH in rerankers.notice

    hub.repositories[THOROUGH] = reranker_files("dog", 200)
    history.app.clock.advance(RETRY_SECONDS + 1)
    assert await history.find(QUESTION, timeout=None) == [with_dog, LIKED, BY_WORDS]
    assert not rerankers.notice

    _, second = await rerankers.prepare(None)
    second.score = lambda *_: asyncio.Event().wait()
    assert await history.find(QUESTION, timeout=2) == [LIKED, BY_WORDS, with_dog]


async def test_a_model_that_stops_working_is_set_aside(history, hub):
    for session, text in enumerate([BY_WORDS, LIKED]):
        await history.add(str(session), text)
    hub.repositories |= {QUICK: reranker_files(known=WORDS[:1]), THOROUGH: reranker_files()}

    assert await history.find(QUESTION, timeout=None) == [BY_WORDS, LIKED]
    assert f"{QUICK} does not run" in history.search.reranking.rerankers.notice
    assert await history.find(QUESTION, timeout=None) == [LIKED, BY_WORDS]


async def test_the_reranker_is_told_who_spoke(history, hub):
    hub.repositories[QUICK] = reranker_files()
    await history.add("a", BY_WORDS)
    await history.add("b", history.words("The van is with me", "Physician"))

    assert await history.find(QUESTION, timeout=None) == ["The van is with me", BY_WORDS]


@pytest.mark.parametrize("order", [1, -1], ids=["the message before", "the message after"])
async def test_the_reranker_reads_only_what_the_asker_may(history, hub, order):
    hub.repositories[QUICK] = reranker_files()
    await history.add("a", BY_WORDS)
    for session, author in (("mine", "Ann"), ("theirs", "Bo")):
        said = history.words("Shall the physician have it?", author), f"Yes, the van, {session}"
        await history.add(session, *said[::order], audience=f"room:slack:{session}")

    found = await history.search.find(history.scope, SearchRequest(QUESTION, timeout=None))
    texts = [hit.message.text for hit in found.hits]
    assert texts.index("Yes, the van, mine") < texts.index(BY_WORDS)
    assert texts.index(BY_WORDS) < texts.index("Yes, the van, theirs")


async def test_with_an_encoder_from_a_folder_nothing_is_downloaded(hub, tmp_path):
    settings = RecallSettings(embeddings=str(write_encoder(tmp_path / "encoder")))

    async with aclosing(await ModelSource(settings, Home(tmp_path)).load()) as encoder:
        assert not encoder.rerankers and hub.listings == []


@pytest.mark.slow
@pytest.mark.parametrize("name, expected", [(QUICK, [8.61, -4.32]), (THOROUGH, [9.22, -4.08])])
async def test_the_default_rerankers_score_as_their_authors_say(tmp_path, name, expected):
    settings = RecallSettings(embeddings=str(write_encoder(tmp_path / "e")), reranker=name)
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square"
        " kilometers.",
        "Berlin is well known for its museums.",
    ]

    async with aclosing(await ModelSource(settings, Home(tmp_path)).load()) as encoder:
        try:
            reranker = await encoder.rerankers[0].load()
        except ModelUnavailable as error:
            if name == QUICK:
                raise
            pytest.skip(str(error))  # a mirror of the hub may lack it, and search goes on without
        scores = await reranker.score("How many people live in Berlin?", texts)
    assert scores == pytest.approx(expected, abs=0.4)  # from the model's card

import asyncio
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from talaria.core.ports import ChatAdapter
from talaria.core.search.indexer import Indexer
from talaria.core.types import Room
from tests.harness import GROUP, MEMBER, OTHER

CHATTER = [f"Some small talk, round {word}." for word in ("one", "two", "three", "four", "five")]


async def test_a_question_finds_other_forms_of_its_words(history):
    await history.add("a", *CHATTER, "We bought the children's bicycles", *CHATTER)
    await history.add("b", "Die Rechnungsnummer ist INV-204411", "Мы обсуждали договоры", "Un café")

    assert (await history.find("Did we buy a bicycle for the child?"))[0].startswith("We bought")
    for query in ("nummer", "4411", "inv-204411"):
        assert await history.find(query) == ["Die Rechnungsnummer ist INV-204411"]
    assert await history.find("договор") == ["Мы обсуждали договоры"]
    assert await history.find("CAFE") == ["Un café"]
    assert await history.find("submarine") == []


async def test_an_answer_is_found_by_the_question_before_it(history):
    asked = history.words("Which venue shall we book for the offsite?", "", "assistant")
    await history.add("a", *CHATTER, asked, "The old mill, I think", *CHATTER)

    assert (
        "The old mill, I think"
        in (await history.find("What venue did we pick for the offsite?"))[:2]
    )


async def test_a_person_ranks_above_the_assistant_unless_it_alone_said_it(history):
    padding = " ".join(f"Step {n} needs some care and a written note." for n in range(60))
    retold = f"So your first sprint ends on Friday. {padding} Rotate certificates with certbot."
    said = [history.words(retold, "", "assistant"), "Thanks, my certificates can wait"]
    for text in CHATTER:
        said += [history.words(f"{text} {padding}", "", "assistant"), text]
    await history.add("a", "My first sprint ends on Friday", *said)

    assert (await history.find("When does the first sprint end?"))[0].startswith("My first")
    assert (await history.find("How do I rotate things with certbot?"))[0] == retold
    assert retold in (await history.find("How do I rotate my certificates?"))[:2]


async def test_dates_and_authors_in_a_question_choose_among_like_messages(history):
    for day, venue in (("03-10", "mill"), ("04-20", "barn"), ("06-10", "pier"), ("06-16", "loft")):
        await history.add(venue, f"The venue is the {venue}", at=f"2026-{day}")
    await history.add("x", history.words("The venue is the tent", "Bo"), at="2026-01-05")

    for question, venue in {
        "What did we decide about the venue in March?": "mill",
        "the venue on 20 April 2026": "barn",
        "What was the venue two months ago?": "barn",
        "Which venue came up last week?": "pier",
        "What did we talk about yesterday?": "loft",
        "What did Bo say about the venue?": "tent",
        "Bo": "tent",
    }.items():
        assert (await history.find(question))[0].endswith(venue), question


async def test_a_question_for_a_name_prefers_a_message_that_has_one(history):
    await history.add("a", "We flew to Lisbon for the conference")
    await history.add("b", "We flew early for the conference")

    assert "Lisbon" in (await history.find("Where did we fly for the conference?"))[0]
    assert "early" in (await history.find("How did we fly for the conference?"))[0]


async def test_an_author_who_is_spoken_of_is_found_too(history):
    await history.add("a", history.words("Good morning", "Bo"))
    await history.add("b", "A promotion in autumn for Bo")
    await history.add("c", "A promotion in winter for Cy")

    assert (await history.find("What was decided on the promotion of Bo?"))[0].endswith("Bo")


async def test_a_word_in_a_bots_name_is_still_looked_for(history):
    await history.add("a", *CHATTER * 6, history.words("All green", "Deploy Bot", "heard"))
    await history.add("b", "We deploy on Fridays")

    assert (await history.find("What did we agree about the deploy?"))[0] == "We deploy on Fridays"


async def test_a_short_word_is_found_inside_sentences_without_spaces(history):
    holding = [f"我们第{n}次在北京开会讨论预算" for n in range(30)]
    await history.add("a", *holding, "北方的京剧很好看", "พรุ่งนี้ประชุมที่กรุงเทพ", "내일 서울에서 만나요")

    assert sorted(await history.find("北京", limit=30)) == sorted(holding)
    assert await history.find("剧") == ["北方的京剧很好看"]
    assert (await history.find("ประชุม"))[0].startswith("พรุ่งนี้")
    assert await history.find("서울") == ["내일 서울에서 만나요"]


async def test_any_characters_are_plain_text(history):
    texts = [
        "Use a blue-green deploy",
        "Green hills, blue sky",
        "Please don’t",
        "I like C++",
        "🎉 done",
    ]
    await history.add("a", *texts, "To be or not to be", "Plan C it is")

    for query, best in {"blue-green": 0, "don't": 2, "c++": 3, "🎉": 4, '"green hills': 1}.items():
        assert (await history.find(query))[0] == texts[best], query
    assert await history.find("to be or not to be") == ["To be or not to be"]
    pieces = [
        *"\"'*^:(){}[]%_\\?-+\x00\ud800́北é ",
        " AND ",
        "NEAR(",
        "in May ",
        "2026-",
        "99",
        "blue",
    ]
    chance = random.Random(1)
    for _ in range(60):
        await history.find("".join(chance.choices(pieces, k=chance.randint(1, 8))))
    assert await history.find("deploy " + "word " * 50_000)


async def test_a_query_that_fails_is_not_reported_as_no_matches(history, monkeypatch):
    async def fail(*_):
        raise sqlite3.OperationalError("interrupted")

    await history.add("a", "hello there")
    monkeypatch.setattr(history.search.full_text, "with_term", fail)

    result = await history.call(query="hello")
    assert result.failed and "hits" not in result.text


async def test_people_rank_above_hundreds_of_scheduled_runs(history):
    await history.add("chat", "The backup moves to Fridays", *CHATTER, at="2025-01-01")
    await history.add(
        "job", *(f"Backup {n} finished; backup verified" for n in range(300)), kind="job"
    )

    for query in ("backup", "What did we say about the backup?"):
        assert (await history.find(query))[0] == "The backup moves to Fridays"
    assert (await history.find("backup 212"))[:2].count("Backup 212 finished; backup verified") == 1


class OnlyMembers(ChatAdapter):
    platform = "slack"

    async def has_outsiders(self, room_id):
        return False


async def test_the_scope_filters_before_the_ranking(history):
    await history.add("bo", *[history.words("zebra zebra", "Bo")] * 300, audience="person:bo")
    await history.add("other-profile", "zebra elsewhere", profile="support")
    await history.add("private", "zebra in private", private=True)
    await history.add("own", "my zebra")
    for name in ("open", "closed"):
        room = Room("slack", name, name, "T1", open=name == "open")
        said = history.words(f"zebra of Bo, {name}", "Bo", "heard"), f"zebra of Ann, {name}"
        await history.add(name, *said, audience=room.audience)

    own = {"my zebra", "zebra of Ann, open", "zebra of Ann, closed"}
    history.app.platforms.add(OnlyMembers())
    member = replace(history.scope, rooms=frozenset({"room:slack:open"}))
    for query in ("zebra", "Who has a zebra?"):
        assert set(await history.find(query, member)) == own | {"zebra of Bo, open"}
        assert set(await history.find(query)) == own
        in_room = await history.find(query, replace(history.scope, room=room))
        assert set(in_room) == {"zebra of Bo, closed", "zebra of Ann, closed"}
    assert not await history.db.all("SELECT 1 FROM recall_texts WHERE text LIKE '%private%'")


async def test_secrets_are_neither_indexed_nor_shown(history):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    await history.add("a", f"The deploy token is {token}")

    assert await history.find(token[4:20]) == []
    [shown] = await history.find("deploy token")
    assert token not in shown


async def test_the_index_follows_edits_erasing_and_linking(history):
    first, second = await history.add("a", "meet at noon", "bring a kettle")
    await history.add("b", history.words("my old account", "Old"), audience="person:old")
    assert await history.find("noon")
    async with history.db.transaction() as tx:
        await history.app.messaging.sessions.erasure.rewrite(
            tx, "a", [replace(history.words("meet at dusk"), id=first)]
        )
        await history.app.messaging.sessions.erasure.expire(tx, [second])
        await history.app.messaging.sessions.move_audience(tx, "person:old", "person:ann")

    assert [await history.find(word) for word in ("noon", "dusk", "kettle", "account")] == [
        *([], ["meet at dusk"], [], ["my old account"])
    ]


@pytest.mark.sqlite_only
async def test_erased_words_leave_every_file(history, tmp_path):
    for round_ in range(6):  # several segments, so that a merge has work to do
        await history.add("a", *(f"filler {round_}x{n} {n * 7919:x}" for n in range(100)))
        if round_ == 2:
            [secret] = await history.add("a", history.words("the xylophonist 𠀀𠀁𠀂", "Quetzal"))
        await history.search.maintenance.catch_up()

    def on_disk():
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("home/talaria.db*"))
        return [word for word in ("ylophonist", "uetzal", "𠀁𠀂") if word.encode() in stored]

    assert len(on_disk()) == 3
    await history.erase("a", secret)
    await history.search.maintenance.queue.drain("index")

    assert on_disk() == []
    assert await history.find("2x17") and not await history.search.maintenance.queue.due()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE recall_words_data SET block = x'ffffffffffffffffffffffff'",
        "DELETE FROM recall_trigrams_data WHERE id > 10",
        "DROP TABLE recall_words",
        "DROP TABLE recall_words_config",
    ],
)
@pytest.mark.sqlite_only
async def test_a_damaged_index_is_rebuilt_from_the_messages(history, damage):
    await history.add("a", "the lighthouse keeper", *CHATTER)
    await history.search.maintenance.catch_up()
    with closing(sqlite3.connect(history.app.home.database)) as outside, outside:
        outside.execute(damage)

    assert await history.find("lighthouse") == ["the lighthouse keeper"]
    assert await history.find("ghthou") == ["the lighthouse keeper"]


async def test_two_indexers_side_by_side_index_each_message_once(history):
    await history.add("a", *(f"note {n}" for n in range(450)))
    other = Indexer(history.db, history.search.full_text)

    async def work():
        while await other.step():
            pass

    await asyncio.gather(work(), history.search.maintenance.catch_up())
    assert len(await history.find("note", limit=1000)) == 450


async def test_a_turn_indexes_nothing_and_search_in_chat_is_scoped(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "My *locker* code word is marmalade")
    await gateway.ask(MEMBER, "The party needs marmalade too", group=GROUP)
    await gateway.settle()
    assert await gateway.app.db.value("SELECT count(*) FROM recall_entries") == 0

    own = (await gateway.ask(MEMBER, "/search marmalade")).text
    assert "*locker*" in own and "party" in own
    assert "locker" not in (await gateway.ask(MEMBER, "/search marmalade", group=GROUP)).text
    await gateway.ask(OTHER, "/search marmalade", "Nothing was found")
    await gateway.ask(OTHER, "/search", "Say what to look for")


async def test_new_messages_are_indexed_in_the_background(gateway):
    await gateway.start()
    await gateway.ask(MEMBER, "hello")

    await gateway.until(
        lambda: gateway.app.db.value("SELECT count(*) FROM recall_entries"), tick=20
    )

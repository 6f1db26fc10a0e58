from talaria.core.store import local_chat
from talaria.core.types import Outgoing, Place


async def test_a_long_backlog_of_posts_is_read_whole_a_page_at_a_time(gateway, monkeypatch):
    monkeypatch.setattr(local_chat, "POSTS_A_PAGE", 2)
    await gateway.start()
    db, place = gateway.app.db, Place("web", "default")
    async with db.transaction() as tx:
        for text in "abcde":
            local_chat.add_post(tx, text, place, "session", Outgoing(text), None, 0)
    assert [post.text async for post in local_chat.posts_after(db, place, 1)] == list("bcde")

"""The least that a durable gateway in Python can do: three HTTP calls and three commits a turn.

It has no history, people, prompt or retries. It is measured to show what the machine itself costs.
"""

import asyncio
import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import uvloop

BOT, MODEL = sys.argv[1:]
writer = ThreadPoolExecutor(1)
db = sqlite3.connect("bare.db", isolation_level=None, check_same_thread=False)
db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (line);")


async def commit(line):
    sql = "INSERT INTO log VALUES (?)"
    await asyncio.get_running_loop().run_in_executor(writer, db.execute, sql, (line,))


async def answer(http, message):
    request = {"stream": True, "messages": [{"role": "user", "content": message["text"]}]}
    async with http.post(f"{MODEL}/chat/completions", json=request) as response:
        lines = (await response.text()).splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.endswith("}")]
    text = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
    await commit(text)
    reply = {"chat_id": message["chat"]["id"], "text": text}
    async with http.post(f"{BOT}/sendMessage", json=reply) as response:
        await commit(await response.text())


async def main():
    unlimited, poll = aiohttp.TCPConnector(limit=0), {"offset": 0, "timeout": 30}
    async with aiohttp.ClientSession(connector=unlimited) as http, asyncio.TaskGroup() as turns:
        while True:
            async with http.post(f"{BOT}/getUpdates", json=poll) as response:
                updates = (await response.json())["result"]
            for update in updates:
                await commit(json.dumps(update))
                turns.create_task(answer(http, update["message"]))
                poll["offset"] = update["update_id"] + 1


uvloop.run(main())

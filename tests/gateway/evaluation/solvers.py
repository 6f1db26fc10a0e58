"""How each family is solved by somebody who knows its quirks, from the question and tools alone.

A solver yields calls, is sent their results, and returns its answer.
"""

import json
import re
from datetime import date, datetime
from statistics import fmean

from tests.fakes.model import ToolCall


def found(pattern, text):
    return re.search(pattern, text, re.MULTILINE)[1]


def http(question, path, method="GET", **more):
    url = found(r"(http://\S+)", question) + path
    return ToolCall("http_request", {"url": url, "method": method, **more})


def body(result):
    return json.loads(found(r"^([\[{].*)$", result))


def sql(query):
    return ToolCall("sql_query", {"database": "work", "query": query})


def cell(result):
    return float(found(r"^([\d.]+)$", result))


def read(path):
    return ToolCall("read_file", {"path": f"/mnt/work/{path}"})


def paging(question):
    name = found(r"has (\w+) paid", question)
    orders = body((yield http(question, f"orders?where[customer]={name}")))["orders"]
    return sum(order["amount"] for order in orders if order["state"] == "paid") / 100


def handshake(question):
    headers = {"Desk-Version": "3"}
    visit = yield http(question, "visits", "POST", headers=headers, body={"as": "visitor"})
    path = f"tickets/count?queue={found('the ([a-z]+) queue', question)}&phase=fresh,working,parked"
    counted = yield http(question, path, headers=headers | {"Desk-Visit": body(visit)["visit"]})
    return body(counted)["count"]


def polling(question):
    day = datetime.strptime(found(r"came on (.*?)\?", question) + " Z", "%B %d, %Y %z")
    order = {"kind": "footfall", "day": f"{day:%d.%m.%Y}", "inline": True}
    return body((yield http(question, "reports", "POST", body=order)))["visitors"]


def units(question):
    room = body((yield http(question, f"rooms/{found('in the ([a-z]+) today', question)}")))
    values = body((yield http(question, f"sensors/{room['sensor']}/today")))["values"]
    return round(fmean((value - 320) / 18 for value in values if value != 9999), 3)


def locking(question):
    arrived, name = found(r"(\d+ \w+)s were", question).upper().split()
    seen = yield http(question, f"items/{name}")
    item = {"code": name, "count": body(seen)["count"] + int(arrived)}
    headers = {"If-Match": found("etag: (.*)", seen)}
    written = yield http(question, f"items/{name}?reason=R7", "PUT", headers=headers, body=item)
    return body(written)["count"]


def legacy(question):
    region = found(r"the (\w+) region", question)
    joined = "ar_h JOIN cd_v ON grp = 'RG' AND cd = rg"
    query = f"SELECT sum(amt) FROM {joined} WHERE st = 'N' AND txt = '{region}'"
    return cell((yield sql(query))) / 100


def history(question):
    day = (date.fromisoformat(found(r"cost on (\S+)\?", question)) - date(2019, 7, 1)).days
    where = f"product = '{found('did a ([a-z]+)', question)}' AND from_day <= {day}"
    query = f"SELECT price FROM price_log WHERE {where} ORDER BY from_day DESC, entry DESC LIMIT 1"
    return cell((yield sql(query)))


def duplicates(question):
    query = f"""SELECT count(DISTINCT json_extract(payload, '$.uid')) FROM deliveries
        JOIN accounts ON id = json_extract(payload, '$.acct') WHERE kind = 'c' AND coalesce(
        json_extract(payload, '$.action.name'), lower(json_extract(payload, '$.what')))
        = '{found("the ([a-z]+) feature", question)}'"""
    return cell((yield sql(query)))


def exports(question):
    month = found(r"cost in (\w+)", question)
    batch = found(rf"(\d+);{month};F", (yield read("batches/index.txt")))
    lines = re.findall(r"6640;([\d.,]+)(-?)", (yield read(f"batches/b{batch}.csv")))
    return sum(int(sign + re.sub("[.,]", "", digits)) for digits, sign in lines) / 100


def layers(question):
    name = found(r"the (\w+) service", question)
    unit = found(rf"(svc-\w+) {name}", (yield read("etc/units")))
    for folder in ("site/green", "site/all", "base"):
        text = yield read(f"{folder}/{unit}.conf")
        if "# timeout" not in text:
            return found(r"timeout = (\d+)", text)
    raise AssertionError("no layer sets it")


SOLVERS = {
    "paid us": paging,
    "help desk": handshake,
    "visitors came": polling,
    "mean temperature": units,
    "were delivered": locking,
    "invoiced": legacy,
    "cost on": history,
    "customers used": duplicates,
    "travel cost": exports,
    "What timeout": layers,
}

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from talaria.core.errors import Invalid
from talaria.core.jobs.schedule import Schedule

ZONE = "Europe/Lisbon"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp()


def times(written, start, count):
    now = at(start)
    schedule, found = Schedule.parse(written, ZONE, now), []
    while len(found) < count and (now := schedule.after(now, now)):
        found.append(f"{datetime.fromtimestamp(now, ZoneInfo(ZONE)):%d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("written", "start", "expected"),
    [
        ("30 8 * * *", "2027-03-27 00:00", ["27 08:30", "28 08:30", "29 08:30"]),
        ("30 1 * * *", "2027-03-27 00:00", ["27 01:30", "28 02:00", "29 01:30"]),  # a skipped hour
        ("30 1 * * *", "2027-10-30 00:00", ["30 01:30", "31 01:30", "01 01:30"]),  # a repeated one
        ("every 2h", "2027-01-01 00:00", ["01 02:00", "01 04:00", "01 06:00"]),
        ("Every day", "2027-01-01 09:00", ["02 09:00", "03 09:00", "04 09:00"]),
        ("every day at 08:30", "2027-03-27 00:00", ["27 08:30", "28 08:30", "29 08:30"]),
        ("Every Monday 9pm", "2027-01-01 00:00", ["04 21:00", "11 21:00", "18 21:00"]),
        ("every weekday at 12 am", "2027-01-01 09:00", ["04 00:00", "05 00:00", "06 00:00"]),
        ("30m", "2027-01-01 00:00", ["01 00:30"]),
        ("2027-07-02 09:00", "2027-01-01 00:00", ["02 09:00"]),
        ("2027-07-02T09:00Z", "2027-01-01 00:00", ["02 10:00"]),
    ],
)
def test_times_are_local_and_happen_once(written, start, expected):
    assert times(written, start, 3) == expected


@pytest.mark.parametrize(
    "written",
    ["", "soon", "every day at 13pm", "every 0m", "61 * * * *", "2001-01-01", "0 0 30 2 *"],
)
def test_a_bad_schedule_is_refused(written):
    with pytest.raises(Invalid):
        Schedule.parse(written, ZONE, at("2027-01-01 00:00"))

"""When a job runs: by a cron expression, at an interval, or once."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from talaria.config.loading import NAMELESS_ZONE
from talaria.core.classes import valueclass
from talaria.core.clock import DAY, HOUR, MINUTE
from talaria.core.errors import Invalid
from talaria.core.markup import counted, shortened

LAST_YEAR = 9000  # later times overflow in another zone
MAX_CHARS = 200

_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_DURATION = re.compile(
    r"(every |in )?(\d{1,5})? ?(m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)", re.IGNORECASE
)
_DAYS = {"day": "*", "weekday": "1-5"} | {
    f"{name}day": str(number)
    for number, name in enumerate(("sun", "mon", "tues", "wednes", "thurs", "fri", "satur"))
}
WEEKLY = (
    rf"every\s+({'|'.join(_DAYS)})\s+(?:at\s+|(?=\d\d?(?::\d\d|\s*[ap]m\b)))"
    r"(\d\d?)(?::(\d\d))?(?:\s*([ap])m\b)?"
)
"""Such as `every day at 08:30` or `every Monday 9am`."""
_FORMS = (
    "use `every Monday at 9:00`, `every 2h`, `30m` for once, an ISO time,"
    " or a cron expression (`0 9 * * 1`)"
)


@valueclass
class Schedule:
    text: str  # `every N minutes`, an ISO time, or a cron expression
    timezone: str

    @classmethod
    def parse(cls, written: str, timezone: str, now: float) -> "Schedule":
        if len(written) > MAX_CHARS:
            raise Invalid(f"{shortened(written, 80)!r} is not a schedule; {_FORMS}.")
        text, zone = " ".join(written.split()), zone_by_key(timezone)
        if weekly := re.fullmatch(WEEKLY, text, re.IGNORECASE | re.ASCII):
            text = _as_cron(*weekly.groups(""))
        elif duration := _DURATION.fullmatch(text):
            seconds = int(duration[2] or 1) * _UNITS[duration[3][0].lower()]
            if not seconds:
                raise Invalid("The shortest interval is one minute.")
            if (duration[1] or "").lower() == "every ":
                return cls(f"every {seconds // MINUTE} minutes", timezone)
            text = datetime.fromtimestamp(round(now + seconds), zone).isoformat()
        elif len(text.split()) != 5 or text[0].isalpha():  # five words need not be cron
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                raise Invalid(f"{shortened(written, 80)!r} is not a schedule; {_FORMS}.") from None
            if moment.year > LAST_YEAR:
                raise Invalid(f"The schedule {written!r} lies past the year {LAST_YEAR}.")
            text = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).isoformat()
        schedule = cls(text, timezone)
        if schedule.after(now) is None:
            raise Invalid(f"The schedule {written!r} has no time in the future.")
        return schedule

    def after(self, now: float, last: float | None = None) -> float | None:
        """The next time after `now`. An interval keeps step with the `last` time that was due."""
        if self.text.startswith("every "):
            step = int(self.text.split()[1]) * MINUTE
            start = now if last is None else last
            return start + (max(0, now - start) // step + 1) * step
        if " " not in self.text:
            moment = datetime.fromisoformat(self.text).timestamp()
            return moment if moment > now else None
        return self._next_by_cron(now)

    def _next_by_cron(self, now: float) -> float | None:
        from cronsim import CronSim, CronSimError

        try:
            times = CronSim(self.text, datetime.fromtimestamp(now, zone_by_key(self.timezone)))
            # In the hour that repeats when clocks go back, the next match can lie in the past.
            return next((t.timestamp() for t in times if t.timestamp() > now), None)
        except CronSimError as error:
            raise Invalid(f"{self.text!r} is not a cron expression ({error}); {_FORMS}.") from None


def zone_by_key(key: str) -> ZoneInfo:
    from tzlocal import get_localzone

    return get_localzone() if key == NAMELESS_ZONE else ZoneInfo(key)


def in_words(text: str, timezone: str) -> str:
    """A schedule's text as people say it."""
    if " " not in text:
        moment = datetime.fromisoformat(text).astimezone(zone_by_key(timezone))
        return f"once on {moment:%Y-%m-%d at %H:%M}"
    if not text.startswith("every "):
        names = {days: name.title() if days.isdigit() else name for name, days in _DAYS.items()}
        simple = re.fullmatch(r"(\d\d?) (\d\d?) \* \* (\S+)", text)
        if simple and simple[3] in names:
            return f"every {names[simple[3]]} at {simple[2]:0>2}:{simple[1]:0>2}"
        return text
    seconds = int(text.split()[1]) * MINUTE
    unit = next(unit for unit in ("week", "day", "hour", "minute") if not seconds % _UNITS[unit[0]])
    return f"every {counted(seconds // _UNITS[unit[0]], unit)}".replace("every 1 ", "every ")


def _as_cron(day: str, hour: str, minute: str, half: str) -> str:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or hours > (12 if half else 23):
        raise Invalid("That is not a time of day; write it like `08:30` or `9pm`.")
    if half:
        hours = hours % 12 + (12 if half.lower() == "p" else 0)
    return f"{minutes} {hours} * * {_DAYS[day.lower()]}"

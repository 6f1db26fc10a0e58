"""Hermes's JSON files, as typed values."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from talaria.core.errors import Invalid
from talaria.core.learning.screening import text_of
from talaria.core.markup import storable

T = TypeVar("T")
Words = Annotated[str, AfterValidator(storable)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(ge=0, lt=1e10)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: object) -> object:
        """Hermes writes null for what it does not know, so null stands for the default."""
        if not isinstance(fields, dict):
            return fields
        return {str(name).lower(): value for name, value in fields.items() if value is not None}


class Usage(Record):
    created_by: str = ""
    created_at: datetime | None = None
    use_count: Count = 0
    patch_count: Count = 0
    last_used_at: datetime | None = None
    last_viewed_at: datetime | None = None
    last_patched_at: datetime | None = None
    state: str = "active"
    pinned: bool = False


class CuratorState(Record):
    paused: bool = False
    last_run_at: datetime | None = None
    run_count: Count = 0


class Step(Record):
    action: str = ""
    content: Words = ""
    old_text: Words = ""


class Payload(Step):
    """The arguments of `memory` or of `skill_manage`."""

    target: str = "memory"
    operations: tuple[Step, ...] = ()
    name: Words = ""
    category: Words = ""
    old_string: Words = ""
    new_string: Words = ""
    replace_all: bool = False
    file_path: Words = ""
    file_content: Words = ""


class Pending(Record):
    id: Words
    subsystem: Literal["memory", "skills"]
    created_at: Seconds = 0
    payload: Payload


class Origin(Record):
    """Where something was said, and by whom."""

    platform: Words = ""
    chat_id: Words = ""
    chat_type: str = ""
    chat_name: Words = ""
    thread_id: Words = ""
    user_id: Words = ""
    user_name: Words = ""


class Timing(Record):
    kind: str
    expr: str = ""
    minutes: Count = 0
    run_at: str = ""


class Repeat(Record):
    times: int | None = None
    completed: Count = 0


class CronJob(Record):
    id: Words
    name: Words = ""
    prompt: Words = ""
    skills: tuple[Words, ...] | Words = ()
    skill: Words = ""
    schedule: Timing
    repeat: Repeat = Repeat()
    enabled: bool = True
    state: str = "scheduled"
    created_at: datetime | None = None
    next_run_at: datetime | None = None
    last_run_at: datetime | None = None
    last_status: str = ""
    last_delivery_error: str = ""
    deliver: Words | tuple[Words, ...] = "local"
    origin: Origin | str = ""
    script: str = ""
    no_agent: bool = False
    model: object = None
    workdir: object = None
    context_from: object = None
    enabled_toolsets: object = None

    @property
    def session_prefix(self) -> str:
        """How the ids of its runs' sessions begin."""
        return f"cron_{self.id}_"


class JobFile(Record):
    jobs: tuple[CronJob, ...]

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, content: object) -> object:
        return {"jobs": content} if isinstance(content, list) else content


class Paired(Record):
    user_name: Words = ""


class Channel(Record):
    id: Words
    name: Words = ""
    type: str = ""


class Directory(Record):
    platforms: dict[str, tuple[Channel, ...]] = Field(default_factory=dict)


def text_in(path: Path) -> str:
    """Nothing, if there is no such file."""
    text = text_of(path.read_bytes()) if path.exists() else ""
    if text is None:
        raise Invalid(f"{path} is not a text file")
    return text


def read_json(path: Path, shape: type[T]) -> T | None:
    """None, if there is no such file. `Invalid` names the line or the field that is wrong."""
    if not path.exists():
        return None
    try:
        return TypeAdapter(shape).validate_python(json.loads(text_in(path), strict=False))
    except json.JSONDecodeError as error:
        raise Invalid(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except ValidationError as error:
        raise Invalid(f"{path}, {fault_in(error)}") from None
    except (ValueError, RecursionError):
        raise Invalid(f"{path} nests too deeply, or holds too long a number") from None


def fault_in(error: ValidationError) -> str:
    """Without the value, which may be a secret."""
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc'])) or 'as a whole'}: {fault['msg']}"

"""The gateway's own server, limits and logs."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from talaria.config.sections.base import Names, Section, Word


class HttpSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8642
    token: SecretStr | None = None
    allowed_hosts: Names = ()  # the names under which a proxy serves it


class AgentSettings(Section):
    max_steps: PositiveInt = 60
    turn_seconds: PositiveFloat = 1800
    max_repeats: PositiveInt = 3  # of one call, with the same arguments and the same result
    retry_seconds: PositiveFloat = 45  # for how long failing models are tried again
    max_model_calls: PositiveInt = 2000  # at once, on this node
    epoch_idle_seconds: PositiveFloat = 3600
    approval_seconds: PositiveFloat = 600


class LimitSettings(Section):
    messages_per_minute: PositiveInt = 300  # from one sender
    guest_turns_per_day: NonNegativeInt = 30


class BudgetSettings(Section):
    daily_tokens: PositiveInt | None = None
    daily_tokens_per_person: PositiveInt | None = None
    trial_tokens: PositiveInt = 500_000  # for one trial of a skill


class DelegationSettings(Section):
    max_concurrent_children: PositiveInt = 3
    max_spawn_depth: NonNegativeInt = 1


class RetentionSettings(Section):
    history_days: PositiveInt | None = None
    attachment_days: PositiveInt | None = None


class ClusterSettings(Section):
    silence_seconds: Annotated[float, Field(ge=1)] = 8  # after which a node counts as gone
    drain_seconds: PositiveFloat = 20  # for running work to finish after SIGTERM


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], Word] = "info"
    max_bytes: PositiveInt = 10 << 20
    keep: PositiveInt = 5

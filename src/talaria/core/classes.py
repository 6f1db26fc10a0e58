"""Dataclasses that are quick to define.

`dataclass` compiles up to six methods for every class, which for all of ours would be a fifth of
the gateway's start. These compile only `__init__`.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def serviceclass(cls: type[T]) -> type[T]:
    """A part of the program, whose fields are its collaborators and its state."""
    return _with_init(cls, slots=False)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def valueclass(cls: type[T]) -> type[T]:
    """Data that is compared by its fields. It is mypy that keeps it from being changed."""
    made: Any = _with_init(cls, slots=True)
    compared = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda one, other: type(other) is type(one) and compared(one) == compared(other)
    made.__hash__ = lambda one: hash(compared(one))
    made.__repr__ = _shown
    finished: type[T] = made
    return finished


def _with_init(cls: type[T], *, slots: bool) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` works one out, slowly
    return dataclass(eq=False, repr=False, slots=slots)(cls)


def _shown(one: Any) -> str:
    shown = (f"{each.name}={getattr(one, each.name)!r}" for each in fields(one) if each.repr)
    return f"{type(one).__name__}({', '.join(shown)})"

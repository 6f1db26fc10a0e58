"""Editing files in place: one replacement, or a patch in the V4A format over several files."""

import codecs
import re
import time
from collections.abc import Sequence
from typing import Literal

from pydantic.json_schema import SkipJsonSchema

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.skill_patch import patched
from talaria.core.markup import storable
from talaria.core.tools.file_view import is_binary, shown
from talaria.core.tools.registry import Arguments
from talaria.core.tools.workspaces import Desk

PATCH_SECONDS = 20  # within the tool's deadline, so that nothing is written after it

_HEADING = re.compile(r"^\*\*\* (Add|Update|Delete|Move) File: *+(.+)\n?", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: *+(.+)", re.MULTILINE)
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@valueclass
class Replacement:
    old: str  # empty to append
    new: str
    everywhere: bool = False
    after: str = ""  # a line that comes before it, to tell like places apart


@valueclass
class Edit:
    action: Literal["add", "update", "delete"]
    path: str
    replacements: Sequence[Replacement] = ()
    moves_to: str = ""


class PatchArguments(Arguments):
    path: str = ""
    old_string: str = ""
    new_string: str | None = None
    replace_all: bool = False
    mode: SkipJsonSchema[Literal["replace", "patch"]] = "replace"
    patch: SkipJsonSchema[str] = ""

    def edits(self) -> list[Edit]:
        if self.mode == "patch" or self.patch:
            return _parsed(self.patch)
        if not self.path or not self.old_string:
            raise Invalid(f"{'old_string' if self.path else 'path'}: it is required")
        if self.new_string is None:
            raise Invalid("new_string: it is required")
        replacement = Replacement(self.old_string, self.new_string, self.replace_all)
        return [Edit("update", self.path, [replacement])]

    def in_words(self) -> str:
        where = " everywhere" if self.replace_all else ""
        return self.patch or f"Replace{where}:\n{self.old_string}\nWith:\n{self.new_string}"


def apply_edits(desk: Desk, edits: Sequence[Edit], outside: bool) -> str:
    """Nothing is written until every edit is known to fit."""
    results: dict[str, bytes | None] = {}  # None for a file that goes
    deadline = time.monotonic() + PATCH_SECONDS

    def held(path: str) -> bytes | None:
        desk.files.require_writable(path)
        if path in results:
            return results[path]
        return desk.files.read(path) if desk.files.status(path) else None

    for edit in edits:
        path, target = shown(edit.path), shown(edit.moves_to or edit.path)
        before = held(path)
        if before is None and edit.action != "add":
            raise Invalid(f"There is no {path}")
        if (edit.action == "add" or target != path) and held(target) is not None:
            raise Invalid(f"{target} already exists")
        outside |= desk.files.is_granted(path)
        results[path] = None
        if edit.action != "delete":
            results[target] = _edited(path, before or b"", edit.replacements, deadline)
    for path, data in sorted(results.items(), key=lambda result: result[1] is None):
        if data is not None:
            desk.write(path, data, outside=outside)
        elif desk.files.status(path):
            desk.files.delete(path)
    return "\n".join(f"{'Removed' if results[p] is None else 'Patched'} {p}" for p in results)


def _edited(path: str, data: bytes, replacements: Sequence[Replacement], deadline: float) -> bytes:
    """Every byte that is not replaced stays, even one that is wrong for the file's encoding."""
    if not replacements:
        return data
    if is_binary(data):
        raise Invalid(f"{path} is not text")
    bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
    encoding = _BOMS.get(bom) or ("utf-8" if _is_utf8(data) else "cp1252")
    strays = "surrogatepass" if encoding.startswith("utf-16") else "surrogateescape"
    try:
        text = data.removeprefix(bom).decode(encoding, strays)
        for change in replacements:
            if time.monotonic() > deadline:
                raise Invalid(f"this takes more than {PATCH_SECONDS} s; send fewer hunks at once")
            text = _changed(text, change)
        return bom + text.encode(encoding, strays)
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
    except UnicodeError:
        raise Invalid(f"{path} is not saved as UTF-8; convert it first, with iconv") from None


def _changed(text: str, change: Replacement) -> str:
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    new = storable(change.new)
    if not change.old:
        gap = ending if text and not text.endswith("\n") else ""
        return text + gap + new.replace("\n", ending)
    if change.after and (hint := text.find(change.after)) >= 0:
        # A hunk is whole lines, and the first such lines after its hint are the ones meant.
        lines = change.old.removesuffix("\n").replace("\n", ending)
        if (start := f"{text}{ending}".find(f"\n{lines}{ending}", max(hint - 1, 0))) >= 0:
            end = start + 1 + len(change.old.replace("\n", ending))
            return text[: start + 1] + new.replace("\n", ending) + text[end:]
    return patched(text, change.old, new, change.everywhere)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _parsed(patch: str) -> list[Edit]:
    body = patch.replace("\r\n", "\n").partition("\n*** End Patch")[0]
    _, *pieces = _HEADING.split(body)
    if not pieces:
        raise Invalid("patch: it has no `*** Update File:`, `*** Add File:` or `*** Delete File:`")
    edits = []
    for action, path, section in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        path = path.rstrip(" ")
        if action == "Move":
            path, _, target = (name.strip() for name in path.partition(" -> "))
        else:
            target = move[1].rstrip(" ") if (move := _MOVE.search(section)) else ""
        if action == "Delete":
            edits.append(Edit("delete", path))
        else:
            edits.append(
                Edit("add" if action == "Add" else "update", path, _hunks(section), target)
            )
    return edits


def _hunks(section: str) -> list[Replacement]:
    pieces = ["", *re.split(r"^@@(.*)\n?", section, flags=re.MULTILINE)]
    replacements = []
    for hint, hunk in zip(pieces[::2], pieces[1::2], strict=True):
        lines = [line for line in hunk.rstrip("\n").split("\n") if not line.startswith("*** ")]
        if stray := next((line for line in lines if line[:1] not in " +-"), None):
            raise Invalid(f"patch: {stray[:80]!r} does not begin with a space, + or -")
        old = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("+"))
        new = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("-"))
        if old and new:  # the file's last line may have no newline
            old, new = old[:-1], new[:-1]
        if old != new:
            replacements.append(Replacement(old, new, after=hint.strip(" @")))
    return replacements

"""Somebody else's folder, read and scanned before anything is proposed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Package
from talaria.core.learning.installing.sources import Found, Source
from talaria.core.learning.packages import packaged, paths_clash
from talaria.core.learning.screening import screen, text_of
from talaria.core.masking import Masker


@valueclass
class Candidate:
    source: Source
    package: Package  # quarantined if there are signs
    files: Mapping[str, bytes]
    signs: Mapping[str, tuple[str, ...]]  # by path, for the files that have any


def inspected(found: Sequence[Found], only: Collection[str], mask: Masker) -> list[Candidate]:
    """If any is unfit, this raises. A repository may hold one skill twice, for two assistants."""
    chosen = [each for each in found if not only or {each.folder_name, _name(each)} & set(only)]
    if missing := set(only) - {name for f in chosen for name in (f.folder_name, _name(f))}:
        raise Invalid(f"There is no skill called {min(missing)[:64]} there.")
    candidates: dict[str, Candidate] = {}
    for each in chosen:
        try:
            candidate = _candidate(each, mask)
        except Invalid as error:
            hint = " `--only NAME,NAME` chooses among the skills there." if chosen[1:] else ""
            raise Invalid(f"{each.folder_name}: {error}{hint}") from None
        first = candidates.setdefault(candidate.package.name, candidate)
        if first.package.files != candidate.package.files:
            places = f"{first.source.path} and {each.source.path}"
            raise Invalid(f"Two skills are called {first.package.name}: {places}. Give one's path.")
    return list(candidates.values())


def _name(found: Found) -> str:
    try:
        return packaged(found.files, found.folder_name, "installer").name
    except Invalid:
        return ""


def _candidate(found: Found, mask: Masker) -> Candidate:
    if found.problem:
        raise Invalid(found.problem)
    package = packaged(found.files, found.folder_name, "installer", str(found.source))
    paths, signs = sorted(found.files, key=lambda path: f"{path.lower()}/"), {}
    for path, following in zip(paths, [*paths[1:], ""], strict=True):
        if paths_clash(path, following):
            raise Invalid(f"The path {path} clashes with {following}.")
        screening = screen([f"{path}\n{text_of(found.files[path]) or ''}"], mask)
        if screening.secret:
            raise Invalid(f"{path} holds a secret ({screening.secret}).")
        if screening.signs:
            signs[path] = screening.signs
    package = replace(package, folder=package.name, published=package.files)
    package = replace(package, standing="quarantined") if signs else package
    return Candidate(found.source, package, found.files, signs)

"""Who is admitted, and as what. Nobody is, until the settings or an owner say so."""

from collections.abc import Iterable

from talaria.config.settings import Settings
from talaria.core.store.people import BLOCKED, Identity, Record
from talaria.core.types import LOCAL_OWNER, Role, Room


def is_fixed_owner(record: Record, settings: Settings) -> bool:
    """An owner whom only the operator can demote."""
    return record.id == LOCAL_OWNER or any(i.id in settings.owners for i in record.identities)


def standing_role(record: Record, settings: Settings) -> Role | None:
    """The role that a person has everywhere."""
    if is_fixed_owner(record, settings):
        return Role.OWNER
    if record.granted:
        return None if record.granted == BLOCKED else Role(record.granted)
    return _highest(_listed(settings, i.platform, _names(i)) for i in record.identities)


def role_in(record: Record, room: Room | None, settings: Settings) -> Role | None:
    """A listed channel admits its people there, and nowhere else."""
    role = standing_role(record, settings)
    if room is None or record.granted:
        return role
    return _highest((role, _listed(settings, room.platform, {room.id})))


def _names(identity: Identity) -> set[str]:
    names = {"*", identity.user_id, identity.id, *identity.groups}
    if identity.platform == "email":
        names.add("@" + identity.user_id.rpartition("@")[2])
    return names


def _listed(settings: Settings, platform: str, names: set[str]) -> Role | None:
    if (section := settings.platform(platform)) is None:
        return None
    wanted = {name.lower() for name in names}
    for role, listed in ((Role.MEMBER, section.allow), (Role.GUEST, section.guests)):
        if any(name.lower() in wanted for name in listed):
            return role
    return None


def _highest(roles: Iterable[Role | None]) -> Role | None:
    found = set(roles)
    return next((role for role in (Role.OWNER, Role.MEMBER, Role.GUEST) if role in found), None)

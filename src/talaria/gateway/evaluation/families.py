"""The ten families of tasks."""

from talaria.gateway.evaluation import apis, records
from talaria.gateway.evaluation.world import Family

FAMILIES: dict[str, Family] = {
    family.__name__: family
    for family in (
        *(apis.paging, apis.handshake, apis.polling, apis.units, apis.locking),
        *(records.legacy, records.history, records.duplicates, records.exports, records.layers),
    )
}

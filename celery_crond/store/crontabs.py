"""The steps by which hosts agree on the versions of their crontab lines.

`lua/shared/families.lua` says what a family and an edition are.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from celery_crond.schedule.crontab.families import KnownLine, assign_families
from celery_crond.schedule.crontab.identity import CrontabLine, Traits
from celery_crond.store.scan import scan
from celery_crond.store.store import Store
from celery_crond.util.batches import batches
from celery_crond.util.fingerprint import digest
from celery_crond.util.tokens import new_token

_BATCH = 300
# An edition has this name once all of it is written.
_END_MARK = ""


class Family(NamedTuple):
    id: str
    # Those that are in force.
    name: str
    version: str


class Whereabouts(NamedTuple):
    # The names in the job's family, the one in force first.
    relatives: list[str]
    # Whether another live worker has the version that was asked for.
    is_elsewhere: bool


def name_edition(lines: Sequence[CrontabLine]) -> str:
    return digest("\n".join(sorted(f"{line.name}\0{line.version}" for line in lines)))


def publish_edition(store: Store, lines: Sequence[CrontabLine]) -> None:
    """Tells the store of the lines, and of which earlier lines they are edits."""
    while not _link_lines(store, lines):
        pass  # Another host was quicker, and its lines may be relatives of these.
    edition = name_edition(lines)
    versions = [*((line.name, line.version) for line in lines), (_END_MARK, "")]
    for batch in batches(versions, _BATCH):
        store.run("crontab/publish", edition=edition, versions=batch)


def read_edition(store: Store, edition: str) -> dict[str, str]:
    """The version of each line, by its name."""
    versions = scan(store, f"edition:{edition}").values
    versions.pop(_END_MARK, None)
    return versions


def read_families(store: Store, names: Sequence[str]) -> dict[str, Family]:
    """For those of the lines that the store knows."""
    found = {}
    for batch in batches(names, _BATCH):
        rows = store.run("crontab/read_families", jobs=batch)
        found.update({name: Family(*row) for name, row in zip(batch, rows, strict=True) if row})
    return found


def withdraw_lines(store: Store, names: Sequence[str]) -> list[str]:
    """Returns those that no beat has in any version, with their former names."""
    return list(store.run("crontab/withdraw", jobs=names))


def read_relatives(store: Store, job: str) -> list[str]:
    return Whereabouts(**store.run("crontab/find_version", job=job)).relatives


def find_version(store: Store, job: str, version: str, own_worker_id: str) -> Whereabouts:
    reply = store.run("crontab/find_version", job=job, version=version, worker=own_worker_id)
    return Whereabouts(**reply)


def _link_lines(store: Store, lines: Sequence[CrontabLine]) -> bool:
    revision, known = _read_known_lines(store)
    families = assign_families(lines, known, new_token)
    for batch in batches(_find_changes(lines, families, known), _BATCH):
        reply = store.run("crontab/link", revision=revision, lines=batch)
        if reply.get("is_stale"):
            return False
        revision = reply["revision"]
    return True


def _read_known_lines(store: Store) -> tuple[str, dict[str, KnownLine]]:
    """With the revision from before the first page, so that a later change is noticed."""
    known, revisions, cursor = {}, [], "0"
    while True:
        reply = store.run("crontab/read_lines", cursor=cursor)
        revisions.append(reply["revision"])
        for row in reply["lines"]:
            name = row.pop("name")
            known[name] = KnownLine(**row | {"traits": Traits(*row["traits"])})
        if (cursor := reply["cursor"]) == "0":
            return revisions[0], known


def _find_changes(
    lines: Sequence[CrontabLine], families: Mapping[str, str], known: Mapping[str, KnownLine]
) -> Iterator[tuple[str, str, dict[str, object]]]:
    for position, line in enumerate(lines):
        record: dict[str, object] = {
            "family": families[line.name],
            "traits": line.traits,
            "words": line.words,
            "is_named": line.is_named,
            "position": position,
        }
        old = known.get(line.name)
        if old is None or not record.items() <= old._asdict().items():
            yield line.name, line.version, record

"""One namespace in Redis, and the way to run a script on it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from redis.exceptions import NoScriptError

from celery_crond.errors import StoreError, StoreFormatError
from celery_crond.settings import DEFAULT_HOST_TTL, Settings
from celery_crond.store.connection import StoreConnection

FORMAT = 1

# Every script is safe to run twice, but these would answer otherwise the second time.
_ANSWER_ONCE = ("admin/pause", "admin/remove", "admin/drop", "admin/place", "admin/acknowledge")

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Store:
    def __init__(
        self,
        connection: StoreConnection,
        namespace: str,
        host_ttl: int = DEFAULT_HOST_TTL,
        *,
        clock: Callable[[], int] | None = None,
    ) -> None:
        """With `clock`, a test tells the scripts what time it is. Otherwise they ask Redis."""
        self._clock = clock
        self.connection = connection
        self.namespace = namespace
        self.host_ttl = host_ttl
        prefix = connection.address.options.get("global_keyprefix") or ""
        tag = quote(namespace, safe="", errors="replace")
        # The second key never exists. Redis Cluster runs no script that names a missing key beside
        # another while their slot is being moved, when either node has only some of the keys.
        self._keys = [f"{prefix}crond:{{{tag}}}:{name}" for name in ("format", "absent")]

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(StoreConnection(settings.address()), settings.namespace(), settings.host_ttl)

    def is_same_as(self, other: "Store | None") -> bool:
        if other is None:
            return False
        return (self.connection.id, self.namespace) == (other.connection.id, other.namespace)

    def run(self, script: str, /, **given: object) -> Any:
        """Runs `lua/<script>.lua`. Lua writes an empty list as {}, so only iterate over lists."""
        source, sha = _load(script)
        given = {name: value for name, value in given.items() if value is not None}
        text = _encode(given).encode(errors="surrogateescape")
        arguments = [len(self._keys), *self._keys, text, self.host_ttl]
        if self._clock:
            arguments.append(self._clock())

        def evaluate(client: Any) -> Any:
            try:
                return client.evalsha(sha, *arguments)
            except NoScriptError:
                return client.eval(source, *arguments)

        try:
            reply = self.connection.use(evaluate, may_repeat=script not in _ANSWER_ONCE)
        except StoreError as error:
            if newer := re.search(r"CROND_FORMAT (\S{1,20})", str(error)):
                raise StoreFormatError(
                    f"the store has format {newer[1]}, and this release of celery-crond reads "
                    f"format {FORMAT}; upgrade it"
                ) from None
            raise
        return json.loads(reply.decode(errors="surrogateescape"))


@cache
def _load(script: str) -> tuple[str, str]:
    parts = dict.fromkeys(["shared/prelude", *_list_parts(script)])
    source = "".join(map(_read_part, parts))
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _list_parts(script: str) -> Iterator[str]:
    """Each shared part that it uses, after those which that uses, and then the script itself."""
    # The list goes on in the next line after a comma.
    uses = re.search(r"^-- Uses: ((?:.*,\n)*.*)", _read_part(script), re.MULTILINE)
    for name in re.findall(r"\w+", uses[1] if uses else ""):
        yield from _list_parts(f"shared/{name}")
    yield script


@cache
def _read_part(name: str) -> str:
    return (files(__package__) / "lua" / f"{name}.lua").read_text()

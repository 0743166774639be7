"""One namespace in Redis, and the way to run a script on it."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar
from urllib.parse import quote

from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from ..errors import StoreError, StoreFormatError
from ..fingerprint import approximate
from ..settings import DEFAULT_HOST_TTL, Address, Settings
from ..text import redact
from .client import prepare_client

FORMAT = 1
TIMEOUT = 2.0

T = TypeVar("T")

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Link:
    """The connections to one Redis. Threads and namespaces share it."""

    def __init__(self, address: Address, timeout: float = TIMEOUT) -> None:
        self.address = address
        self.id = approximate([address.url, dict(address.options)])
        self._open_client = prepare_client(address, timeout)
        self._client: Any = None

    def use(self, action: Callable[[Any], T]) -> T:
        try:
            client = self._client = self._client or self._open_client()
            return action(client)
        except (RedisError, RedisClusterException, OSError) as error:
            # The next call looks for the server anew: it may have moved in a failover.
            self._client = None
            if newer := re.search(r"CROND_FORMAT (\S{1,20})", str(error)):
                raise StoreFormatError(
                    f"the store has format {newer[1]}, and this release of celery-crond reads "
                    f"format {FORMAT}; upgrade it"
                ) from None
            cause = redact(str(error).partition(" script: ")[0])[:300]
            raise StoreError(f"Redis: {cause or type(error).__name__}") from None


class Store:
    def __init__(self, link: Link, namespace: str, host_ttl: int = DEFAULT_HOST_TTL) -> None:
        self.link = link
        self.namespace = namespace
        self.host_ttl = host_ttl
        prefix = link.address.options.get("global_keyprefix") or ""
        tag = quote(namespace, safe="", errors="replace")
        self._format_key = f"{prefix}crond:{{{tag}}}:format"

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(Link(settings.address()), settings.namespace(), settings.host_ttl)

    def run(self, script: str, /, **given: Any) -> Any:
        """Runs `lua/<script>.lua`. Lua writes an empty list as {}, so only iterate over lists."""
        source, sha = _load(script)
        given = {name: value for name, value in given.items() if value is not None}
        text = _encode(given).encode(errors="surrogateescape")
        arguments = (1, self._format_key, text, self.host_ttl)

        def evaluate(client: Any) -> Any:
            try:
                return client.evalsha(sha, *arguments)
            except NoScriptError:
                return client.eval(source, *arguments)

        return json.loads(self.link.use(evaluate).decode(errors="surrogateescape"))


@cache
def _load(script: str) -> tuple[str, str]:
    folder = files(__package__) / "lua"
    body = (folder / f"{script}.lua").read_text()
    uses = re.search(r"^-- Uses: (.*)", body, re.MULTILINE)
    parts = ["prelude", *(uses[1].split(", ") if uses else ())]
    source = "".join((folder / "parts" / f"{part}.lua").read_text() for part in parts) + body
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()

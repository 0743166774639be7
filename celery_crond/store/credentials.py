"""Credential providers: objects of redis-py's that give a user and a password for each login."""

from collections.abc import Mapping, Sequence
from typing import Any

from redis.credentials import CredentialProvider
from redis.exceptions import AuthenticationError

from celery_crond.errors import ConfigError
from celery_crond.settings import StoreAddress, read_query
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.text import describe_error

Credentials = Sequence[str]

OPTION = "credential_provider"
# Sentinels have logins of their own.
_SERVER, _SENTINELS = "server", "sentinels"


class UsersProvider(CredentialProvider):
    """Makes a provider's failure, whatever it raises, an outage of the store like any other."""

    def __init__(self, provider: CredentialProvider) -> None:
        self.name = qualified_name(type(provider))
        self._provider = provider

    def get_credentials(self) -> Any:
        try:
            return self._provider.get_credentials()
        except Exception as error:
            raise AuthenticationError(f"{self.name} failed: {describe_error(error)}") from None


class RelayedProvider(CredentialProvider):
    """In the keeper: gives what a process of its worker last got from the real provider."""

    name = "relayed"
    credentials: Credentials | None = None

    def get_credentials(self) -> Any:
        if self.credentials is None:
            raise AuthenticationError("the worker has sent no credentials yet")
        return tuple(self.credentials)


def find_providers(address: StoreAddress) -> dict[str, Any]:
    """The address's providers, by what they log in to."""
    given = {
        _SERVER: address.options.get(OPTION) or read_query(address.url).get(OPTION),
        _SENTINELS: (address.options.get("sentinel_kwargs") or {}).get(OPTION),
    }
    return {use: _load(provider) for use, provider in given.items() if provider}


def with_providers(address: StoreAddress, providers: Mapping[str, Any]) -> StoreAddress:
    options = dict(address.options)
    if _SERVER in providers:
        options[OPTION] = providers[_SERVER]
    if _SENTINELS in providers:
        options["sentinel_kwargs"] = {**options["sentinel_kwargs"], OPTION: providers[_SENTINELS]}
    return StoreAddress(address.url, options)


def _load(provider: Any) -> Any:
    """As in Celery, text is the import path of a class."""
    if isinstance(provider, RelayedProvider):
        return provider
    if isinstance(provider, str):
        from kombu.utils.imports import symbol_by_name  # Here, to keep kombu out of the keeper.

        try:
            provider = symbol_by_name(provider)()
        except Exception as error:
            cause = describe_error(error)
            raise ConfigError(f"the {OPTION} {provider!r} can't be loaded: {cause}") from None
    if not isinstance(provider, CredentialProvider):
        raise ConfigError(f"{OPTION} must be a CredentialProvider of redis-py, or its import path")
    return UsersProvider(provider)

"""Makes the sources that `crond_sources` names."""

import pkgutil
from functools import partial

from celery_crond.errors import ConfigError
from celery_crond.schedule.actions import refuse_lazy_function
from celery_crond.settings import Settings
from celery_crond.sources.django.configuration import DJANGO_SOURCE, is_installed
from celery_crond.sources.source import FunctionSource, Source
from celery_crond.util.fingerprint import qualified_name
from celery_crond.util.suggest import suggest
from celery_crond.util.text import describe_error


def load_sources(settings: Settings) -> list[Source]:
    """It reads none of them. Raises ConfigError."""
    sources: dict[str, Source] = {}
    for given in settings.sources or ():
        source = (
            _load_django(settings) if given == DJANGO_SOURCE else _load_function(settings, given)
        )
        if source.name in sources:
            raise ConfigError(
                f"crond_sources has two sources named {source.name}; "
                "give each a function of its own, with a name"
            )
        sources[source.name] = source
    return list(sources.values())


def _load_django(settings: Settings) -> Source:
    if not is_installed():
        raise ConfigError(
            f"crond_sources has {DJANGO_SOURCE!r}, but that app is not loaded: "
            "put it in INSTALLED_APPS, and set DJANGO_SETTINGS_MODULE"
        )
    from celery_crond.sources.django.table import PeriodicTaskTable

    return PeriodicTaskTable(settings)


def _load_function(settings: Settings, given: object) -> Source:
    function = _import(given) if isinstance(given, str) else given
    if not callable(function):
        raise ConfigError(f"crond_sources takes functions, not a {type(function).__name__}")
    name = qualified_name(function.func if isinstance(function, partial) else function)
    refuse_lazy_function(function, f"the source {name}")
    return FunctionSource(settings.app, name, settings.source_interval, function)


def _import(path: str) -> object:
    if ":" not in path:
        hint = suggest(path, [DJANGO_SOURCE])
        raise ConfigError(
            f"crond_sources takes {DJANGO_SOURCE!r} or 'module:function', not {path!r:.80}{hint}"
        )
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise ConfigError(
            f"crond_sources: {path} can't be loaded: {describe_error(error)}"
        ) from None

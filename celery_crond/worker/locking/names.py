"""Names a task's lock from its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from celery import Task

from celery_crond.errors import ConfigError, suggest
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.util.fingerprint import exact_digest

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class LockNamer:
    def __init__(self, function: Callable[..., Any], options: LockOptions) -> None:
        self._signature = inspect.signature(function)
        self._name = options.name
        by = () if options.by is None and options.name else options.by
        self._by = (by,) if isinstance(by, str) else by
        parameters = self._signature.parameters
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
        for picked in () if self._by is None or callable(self._by) else self._by:
            if not isinstance(picked, str) or not (picked in parameters or takes_any):
                raise ConfigError(
                    f"@locked on {function.__name__}: by names {picked!r}, which is not one of "
                    f"its parameters{suggest(picked, parameters)}"
                )

    def name(self, task_name: str, call: Arguments, message: Arguments | None = None) -> str:
        """`call` is what the function gets; a base task may add to what was in the message."""
        base, (args, kwargs) = self._name or task_name, call
        own = tuple(args[:1]) if args and isinstance(args[0], Task) else ()
        if self._by is None:
            identity: Any = self._given(own, *(message or (args[len(own) :], kwargs)))
        elif callable(self._by):
            identity = [self._ask(self._by, own, args, kwargs)]
        else:
            values = self._all(args, kwargs) if self._by else {}
            identity = [values.get(picked) for picked in self._by]
        try:
            return f"{base}:{exact_digest(identity)}" if identity else base
        except (TypeError, RecursionError) as error:
            raise ConfigError(
                f"{task_name}: the lock can't be named, as {error}; pick other arguments with by="
            ) from None

    def _given(self, own: tuple[Any, ...], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            bound = self._signature.bind_partial(*own, *args, **kwargs)
        except TypeError:
            return [args, kwargs]
        parameters = self._signature.parameters
        # Defaults are left out, so that spelling one out, or adding a parameter, changes nothing.
        return {
            name: value[len(own) :] if at == 0 and own else value
            for at, (name, value) in enumerate(bound.arguments.items())
            if not (own and value is own[0]) and not _is_default(value, parameters[name].default)
        }

    def _all(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return {**kwargs, **bound.arguments}

    def _ask(
        self,
        by: Callable[..., object],
        own: tuple[Any, ...],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> object:
        values, wanted = self._all(args, kwargs), inspect.signature(by).parameters
        named = [name for name, p in wanted.items() if p.kind is not Parameter.VAR_KEYWORD]
        by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        if named and all(name in values and wanted[name].kind in by_name for name in named):
            return by(**{name: values[name] for name in named})
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if wanted and not named:
            return by(**{k: v for k, v in values.items() if not (own and v is own[0])})
        return by(*bound.args[len(own) :], **bound.kwargs)


def _is_default(value: object, default: object) -> bool:
    try:
        return value is default or (
            default is not Parameter.empty and exact_digest(value) == exact_digest(default)
        )
    except TypeError:
        return False

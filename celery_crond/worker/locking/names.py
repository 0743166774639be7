"""Names a task's lock from its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from celery import Task

from celery_crond.errors import ConfigError
from celery_crond.schedule.lock_options import LockOptions
from celery_crond.util.fingerprint import exact_digest
from celery_crond.util.suggest import suggest

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class LockNamer:
    def __init__(self, function: Callable[..., Any], options: LockOptions) -> None:
        self._signature = inspect.signature(function)
        self._name = options.name
        by = options.by
        if by is None and options.name:
            by = ()
        # None for all arguments, or a function, or the names of some parameters.
        self._by = (by,) if isinstance(by, str) else by
        if self._by is None or callable(self._by):
            return
        parameters = self._signature.parameters
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
        for picked in self._by:
            if not isinstance(picked, str) or not (picked in parameters or takes_any):
                raise ConfigError(
                    f"@locked on {function.__name__}: by names {picked!r}, which is not one of "
                    f"its parameters{suggest(picked, parameters)}"
                )

    def name(self, task_name: str, call: Arguments, message: Arguments | None = None) -> str:
        """`call` is what the function gets; a base task may add to what was in the message."""
        base, (args, kwargs) = self._name or task_name, call
        # A bound task's `self`, which is no part of the lock's name.
        bound_task = tuple(args[:1]) if args and isinstance(args[0], Task) else ()
        identity: object
        if self._by is None:
            sent_args, sent_kwargs = message or (args[len(bound_task) :], kwargs)
            identity = self._given_values(bound_task, sent_args, sent_kwargs)
        elif callable(self._by):
            identity = [self._call_by(self._by, bound_task, args, kwargs)]
        else:
            values = self._all_values(args, kwargs) if self._by else {}
            identity = [values.get(picked) for picked in self._by]
        try:
            return f"{base}:{exact_digest(identity)}" if identity else base
        except (TypeError, RecursionError) as error:
            raise ConfigError(
                f"{task_name}: the lock can't be named, as {error}; pick other arguments with by="
            ) from None

    def _given_values(
        self, bound_task: tuple[Any, ...], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> object:
        try:
            bound = self._signature.bind_partial(*bound_task, *args, **kwargs)
        except TypeError:
            return [args, kwargs]
        parameters = self._signature.parameters
        # Defaults are left out, so that spelling one out, or adding a parameter, changes nothing.
        values = {}
        for position, (name, value) in enumerate(bound.arguments.items()):
            if _is_the_task(value, bound_task) or _is_default(value, parameters[name].default):
                continue
            # With `*args` as the first parameter, the task is the first of those.
            values[name] = value[1:] if position == 0 and bound_task else value
        return values

    def _all_values(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return {**kwargs, **bound.arguments}

    def _call_by(
        self,
        by: Callable[..., object],
        bound_task: tuple[Any, ...],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> object:
        """Gives `by` the parameters that it names, or else all of them."""
        values, wanted = self._all_values(args, kwargs), inspect.signature(by).parameters
        named = [name for name, p in wanted.items() if p.kind is not Parameter.VAR_KEYWORD]
        by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        if named and all(name in values and wanted[name].kind in by_name for name in named):
            return by(**{name: values[name] for name in named})
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if wanted and not named:
            return by(**{k: v for k, v in values.items() if not _is_the_task(v, bound_task)})
        return by(*bound.args[len(bound_task) :], **bound.kwargs)


def _is_the_task(value: object, bound_task: tuple[Any, ...]) -> bool:
    return bool(bound_task) and value is bound_task[0]


def _is_default(value: object, default: object) -> bool:
    try:
        return value is default or (
            default is not Parameter.empty and exact_digest(value) == exact_digest(default)
        )
    except TypeError:
        return False

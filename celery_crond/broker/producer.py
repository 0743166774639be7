"""A producer that publishes once, in bounded time, and raises if no queue gets the message."""

from typing import Any

from kombu import Producer, Queue

from celery_crond.adapters.channels import has_route, is_routed_by_kombu

TIMEOUT = 3.0


class Unroutable(Exception):
    """No queue would get the message."""


class CheckedProducer(Producer):  # type: ignore[misc]
    """It keeps the options of its last call, and what that call raised."""

    last_options: dict[str, Any]
    error: Exception | None = None
    _declared: Any = None

    def __init__(self, channel: Any, used_queues: set[str]) -> None:
        super().__init__(channel, auto_declare=False)
        self._used_queues = used_queues

    def maybe_declare(self, entity: Any, *args: Any, **options: Any) -> None:
        # kombu remembers too, but copies and hashes the queue to find that out.
        if entity is not self._declared or not entity.can_cache_declaration:
            super().maybe_declare(entity, *args, **options)
            self._declared = entity
            if isinstance(entity, Queue):
                self._used_queues.add(entity.alias or entity.name)

    def publish(self, body: Any, **options: Any) -> Any:
        # Celery's own retry would queue two copies after one lost reply.
        options["retry"] = False
        try:
            if not is_routed_by_kombu(self.channel):
                options["timeout"] = options.get("timeout") or TIMEOUT
                options["confirm_timeout"] = options.get("confirm_timeout") or TIMEOUT
                # Only a task is meant for a queue; an event may well have no listener.
                is_task = "task" in (options.get("headers") or ())
                if options.get("mandatory") is None:
                    options["mandatory"] = is_task and bool(options.get("declare"))
            elif options.get("exchange") and options.get("declare"):
                self._check_route(options)
            self.last_options = options
            return super().publish(body, **options)
        except Exception as error:
            self.error = error
            raise

    def repeat(self, body: Any, options: dict[str, Any]) -> None:
        """Publishes on a route that `publish` has just checked."""
        try:
            super().publish(body, **options)
        except Exception as error:
            self.error = error
            raise

    def _check_route(self, options: dict[str, Any]) -> None:
        exchange = getattr(options["exchange"], "name", options["exchange"])
        key = options["routing_key"]
        for entity in options["declare"]:
            self.maybe_declare(entity)
        if has_route(self.channel, exchange, key):
            return
        # An emptied Redis has lost its bindings, and a connection declares each only once.
        with self.connection.clone() as fresh:
            for entity in options["declare"]:
                entity(fresh.channel()).declare()
        if not has_route(self.channel, exchange, key):
            raise Unroutable(f"no queue is bound to exchange {exchange!r} with key {key!r}")

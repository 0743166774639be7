"""Log records with a stable `event` name and fields, so that no one parses messages."""

import logging

from celery_crond.util.text import printable

logger = logging.getLogger("celery_crond")


def log(level: int, event: str, message: str, **fields: object) -> None:
    """`message` is a template for the fields; users' text must come in as a field."""
    if logger.isEnabledFor(level):
        line = printable(message.format(**fields))
        logger.log(level, "%s", line, extra={"event": event, **fields})


class Outage:
    """Says once that a service is down and once that it is back, and paces the retries."""

    def __init__(self, service: str, longest_wait: float = 1.0) -> None:
        self._service = service
        self._longest_wait = longest_wait
        self._wait = 0.0

    @property
    def ongoing(self) -> bool:
        return self._wait > 0

    def failed(self, error: object) -> float:
        """Returns the seconds to wait before the next try."""
        if not self.ongoing:
            message = f"The {self._service} is unavailable; retrying: {{error}}"
            log(logging.WARNING, f"{self._service}_unavailable", message, error=str(error))
        self._wait = min(max(self._wait * 2, 0.1), self._longest_wait)
        return self._wait

    def ended(self) -> None:
        if self.ongoing:
            log(logging.WARNING, f"{self._service}_recovered", f"The {self._service} is back")
        self._wait = 0.0

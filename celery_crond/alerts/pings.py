"""Calls a job's `ping` URL, as monitors in the manner of healthchecks.io expect it."""

from http import HTTPStatus
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from celery_crond.alerts.notice import NotDelivered
from celery_crond.util.patience import call_within

# In seconds.
_PATIENCE = 10.0
_WORTH_ANOTHER_TRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class PingRefused(NotDelivered):
    """The monitor does not know the URL, so another try would not help."""


def send_ping(url: str, news: str) -> None:
    """`news` is "start", "success" or "fail". Raises `NotDelivered`."""
    if news != "success":
        parts = urlsplit(url)
        url = parts._replace(path=f"{parts.path.rstrip('/')}/{news}").geturl()
    request = Request(url, headers={"User-Agent": "celery-crond"})
    try:
        call_within(2 * _PATIENCE, lambda: urlopen(request, timeout=_PATIENCE).close())
    except HTTPError as error:
        error.close()
        if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _WORTH_ANOTHER_TRY:
            raise NotDelivered(f"it answered {error.code}") from None
        raise PingRefused(f"it answered {error.code}") from None
    except OSError as error:
        raise NotDelivered(str(getattr(error, "reason", error))) from None
    except Exception as error:  # Its text may quote the URL.
        raise NotDelivered(type(error).__name__) from None

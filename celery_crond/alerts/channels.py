"""Sends to one URL of `crond_notify`. The only module that uses Apprise."""

import re
from typing import Any

import apprise

from celery_crond.alerts.library_logs import LibraryLogs
from celery_crond.alerts.notice import NotDelivered, Notice
from celery_crond.util.patience import NoAnswer, call_within
from celery_crond.util.text import describe_error

# Chat services take `@name` for a mention, and so they do `<!here>`, `<at>` and `<users/all>`.
_START_OF_MENTION = re.compile(r"[@<](?=\S)")
# Mail programs decode `=?utf-8?…?=` in a header.
_START_OF_ENCODED_WORD = re.compile(r"=(?=\?)")
_FURTHER_URL = re.compile(r"[\s,]([\w.+-]+=)?\w+://|,$")
_ZERO_WIDTH_SPACE = "\u200b"


class Channel:
    """Its methods raise `NotDelivered`, and several threads may call them at once."""

    def __init__(self, url: str, patience: float, *, is_mail: bool) -> None:
        self._url, self._patience, self.is_mail = url, patience, is_mail

    def name_service(self) -> str:
        """It sends nothing, so it only finds what is wrong with the URL itself."""
        return str(self._open().service_name)

    def send(self, notice: Notice) -> None:
        service, title, body = self._open(), notice.title, notice.body
        if not self.is_mail:
            title, body = _defuse(_START_OF_MENTION, title), _defuse(_START_OF_MENTION, body)
        if service.service_name == "Pager Duty":
            # Or a recovery would page someone, and leave the first incident open.
            service.action, service.dedup = "map", notice.incident or service.dedup
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # A message that is too long for the service would be refused for ever.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._notify(service, Notice(title, body, notice.level))

    def send_mail(self, recipient: str, sender: str, subject: str, body: str) -> None:
        """An address with no domain is in that of the URL's sender, as a local user's would be."""
        usual = self._open()
        domain = usual.from_addr[1].rpartition("@")[2]
        options = {**usual.parse_url(self._url), "cc": None, "bcc": None}
        options["targets"] = [_qualify(recipient, domain)]
        if sender:
            options["from_addr"] = _qualify(sender, domain)
        self._notify(self._open(options), Notice(subject, body, "info"))

    def _open(self, options: dict[str, Any] | None = None) -> Any:
        if not self._url:
            raise NotDelivered("its URL is empty")
        if _FURTHER_URL.search(self._url):
            raise NotDelivered("it has a comma or a further URL after its own; give each by itself")
        with LibraryLogs(self._url) as logs:
            try:
                service: Any = apprise.Apprise.instantiate(options or self._url)
            except Exception as error:
                logs.note(describe_error(error))
                service = None
        if service is None:
            is_web_address = self._url.lower().startswith(("http://", "https://"))
            hint = "; a webhook's begins with json:// or jsons://" if is_web_address else ""
            raise NotDelivered(f"its URL can't be used: {logs.explain()}{hint}")
        service.socket_connect_timeout = max(service.socket_connect_timeout, self._patience)
        service.socket_read_timeout = max(service.socket_read_timeout, self._patience)
        return service

    def _notify(self, service: Any, notice: Notice) -> None:
        logs = LibraryLogs(self._url)
        title = _defuse(_START_OF_ENCODED_WORD, notice.title)
        service.logger = logs.make_debug_logger()  # Only that level says why a connection failed.

        def notify() -> bool:
            with logs:
                message = {"title": title, "body": notice.body, "notify_type": notice.level}
                return bool(service.notify(**message, body_format=apprise.NotifyFormat.TEXT))

        try:
            # A timeout is for one read, so a server that trickles would never reach it.
            if call_within(2 * self._patience, notify):
                return
        except NoAnswer as error:
            raise NotDelivered(str(error)) from None
        except Exception as error:
            logs.note(describe_error(error))
        raise NotDelivered(logs.explain())


def _defuse(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _qualify(address: str, domain: str) -> str:
    return address if "@" in address else f"{address}@{domain}"

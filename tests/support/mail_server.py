"""A real SMTP server on loopback. It keeps each mail, and refuses the user `nobody`."""

import email
import email.policy
from typing import NamedTuple

from aiosmtpd.controller import Controller

from .servers import free_port


class Mail(NamedTuple):
    sender: str
    recipients: list
    message: email.message.EmailMessage

    @property
    def subject(self):
        return self.message["Subject"]

    @property
    def text(self):
        return self.message.get_content()


class MailServer:
    def __init__(self):
        self.mails, port = [], free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=cron@shop.example&to=ops@shop.example"
        self._controller = Controller(self, "127.0.0.1", port, server_hostname="localhost")
        self._controller.start()

    def to(self, address):
        return [mail for mail in self.mails if address in mail.recipients]

    def close(self):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, message))
        return "250 OK"

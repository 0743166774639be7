"""Makes the mail that cron would send with a command's output."""

import socket

from celery_crond.runs.ending import Mail
from celery_crond.schedule.actions import Command
from celery_crond.util.platforms import find_user_name
from celery_crond.util.text import mask_secrets, printable, redact
from celery_crond.worker.jobs.output import Output

LONGEST_MAIL = 64 * 1024
_LONGEST_SUBJECT = 200


def make_mail(
    command: Command, output: Output, secrets: list[str], *, has_failed: bool
) -> Mail | None:
    """As under cron, a command that prints nothing sends none."""
    mail_to = command.mail_to
    if mail_to is None or (mail_to.is_only_for_failures and not has_failed):
        return None
    body = output.tail(LONGEST_MAIL)
    if not body.strip():
        return None
    if output.size > LONGEST_MAIL:
        body = f"[This is the last {LONGEST_MAIL // 1024} KB of {output.size:,} bytes]\n{body}"
    script = printable(redact(mask_secrets(command.argv[-1], secrets)))
    user = command.user or find_user_name() or "unknown"
    subject = f"Cron <{user}@{socket.gethostname()}> {script}"
    return {
        "recipients": list(mail_to.recipients),
        "sender": mail_to.sender,
        "subject": subject[:_LONGEST_SUBJECT],
        "body": body,
    }

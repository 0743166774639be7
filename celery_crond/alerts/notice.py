"""What is sent to a channel."""

from typing import Literal, NamedTuple


class Notice(NamedTuple):
    title: str
    body: str
    # As Apprise names them. A service may colour or rank a message by it.
    level: Literal["failure", "success", "info"]
    # The same for the start and the end of an incident.
    incident: str = ""
    # For a digest: what happened, to follow a number, and a line that tells of it.
    heading: str = ""
    summary: str = ""


class NotDelivered(Exception):
    """Its text has no secret in it."""

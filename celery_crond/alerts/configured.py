"""The channels that an app's settings name. Apprise is loaded only if there are any."""

from typing import TYPE_CHECKING

from celery_crond.alerts.notice import NotDelivered
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.util.text import describe_missing_extra

if TYPE_CHECKING:
    from celery_crond.alerts.channels import Channel

# In seconds. Apprise would give up after four, and a slow service would get each try as a message.
_PATIENCE = 90.0


def load_channels(settings: Settings, patience: float = _PATIENCE) -> dict[str, "Channel"]:
    if not settings.channels:
        return {}
    try:
        from celery_crond.alerts.channels import Channel
    except ModuleNotFoundError:
        raise ConfigError(describe_missing_extra("crond_notify", "notify")) from None
    return {
        name: Channel(url, patience, is_mail=name in settings.mail_channels)
        for name, url in settings.channels.items()
    }


def find_url_problem(channel: "Channel") -> str | None:
    try:
        channel.name_service()
    except NotDelivered as error:
        return str(error)
    return None

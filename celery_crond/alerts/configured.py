"""The channels that an app's settings name. Apprise is loaded only if there are any."""

from typing import TYPE_CHECKING

from celery_crond.alerts.notice import NotDelivered
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings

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
        cure = "pip install 'celery-crond[notify]'"
        raise ConfigError(f"crond_notify needs the `notify` extra: {cure}") from None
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

"""Django ties each permission to a model. This one has no table and no rows of its own."""

from django.contrib.contenttypes.models import ContentType


class Schedule(ContentType):  # type: ignore[misc]
    class Meta:
        proxy = True
        default_permissions = ()
        permissions = (("operate", "Can pause, run, stop and unlock jobs"),)

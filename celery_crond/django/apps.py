"""The Django app. It is needed only for its permission."""

from django.apps import AppConfig


class CrondConfig(AppConfig):  # type: ignore[misc]
    name = "celery_crond.django"
    label = "crond"
    verbose_name = "celery-crond"

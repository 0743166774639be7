import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_app.settings")
app = Celery("site_app")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()

import os

SECRET_KEY, USE_TZ, TIME_ZONE = "test", True, "Europe/Berlin"
INSTALLED_APPS = ["site_app"]
CELERY_BROKER_URL = os.environ["BROKER"]
CELERY_CROND_REDIS_URL = os.environ["STORE"]
CELERY_CROND_NAMESPACE = "site"
CELERY_TIMEZONE = TIME_ZONE
CELERY_BEAT_SCHEDULER = "celery_crond.Scheduler"
CELERY_BEAT_SCHEDULE = {"a": {"task": "site_app.tasks.bill", "schedule": "* * * * * *"}}

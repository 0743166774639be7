import json
import os

SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = (
    "test",
    ["testserver", "127.0.0.1"],
    "tests.sources.site.urls",
)
USE_TZ, TIME_ZONE, STATIC_URL = True, "Europe/Berlin", "/static/"
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in "admin auth contenttypes sessions messages".split()),
    "django_celery_beat",
    "django_celery_results",
    "celery_crond.django",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _PROCESSORS},
    }
]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
CELERY_TIMEZONE = "Europe/Berlin"
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_CROND_HISTORY_LIMIT = 1000

globals().update(json.loads(os.environ["SITE"]))

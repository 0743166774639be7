"""For `path("crond/", include("celery_crond.django.urls"))`."""

from django.urls import path

import celery_crond.web  # noqa: F401  Without its extra, this says what to install.
from celery_crond.django.views import page

app_name = "crond"
urlpatterns = [path("", page, name="index"), path("<path:view>", page)]

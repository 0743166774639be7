from django.urls import include, path

import tests.sources.site.celery  # noqa: F401
from tests.sources.site import urls

urlpatterns = [*urls.urlpatterns, path("ops/crond/", include("celery_crond.django.urls"))]

"""Who may do what in a Django project."""

import subprocess
import sys
from contextlib import closing

from tests.sources.project import MODULE, Project, SQLite

SCHEDULE = {"a": {"task": "work", "schedule": "@daily"}}


def test_without_the_extra_the_urls_say_what_to_install():
    code = "import sys; sys.modules['flask'] = None; import celery_crond.django.urls"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'celery-crond[web]'" in done.stderr.splitlines()[-1]


def test_staff_may_look_and_superusers_and_holders_of_the_permission_may_act(fleet):
    settings = {"ROOT_URLCONF": "tests.web.django_urls", "CELERY_BEAT_SCHEDULE": SCHEDULE}
    with closing(Project(fleet, SQLite, CELERY_APP=MODULE, **settings)) as site:
        site.add_user("customer", may_operate=True)
        site.add_user("former", is_staff=True, is_superuser=True, is_active=False)
        site.add_user("staff", is_staff=True)
        site.add_user("operator", is_staff=True, may_operate=True)
        site.add_user("root", is_staff=True, is_superuser=True)
        found = {
            user: [
                site.request(user, method, f"/ops/crond/{link}")
                for method, link in [
                    ("get", ""),
                    ("get", "static/page.js"),
                    ("get", "pause?job=a"),
                    ("post", "pause?job=a"),  # It has no form's id.
                ]
            ]
            for user in (None, "customer", "former", "staff", "operator", "root")
        }
        assert found == {
            **{user: [302] * 4 for user in (None, "customer", "former")},
            "staff": [200, 200, 403, 403],
            **{user: [200, 200, 200, 403] for user in ("operator", "root")},
        }
        assert site.control("show", "a")["pause"] is None
        site.manage("makemigrations", "crond", "--check")
        assert '"codename": "operate"' in site.manage("dumpdata")

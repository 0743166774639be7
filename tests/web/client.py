"""Uses the page with no browser."""

import html
import re

from werkzeug.test import Client

from celery_crond.web import Viewer


class Browser(Client):
    """It sends its user's name in a header."""

    def __init__(self, page, user="operator"):
        super().__init__(page)
        self._user = user

    def open(self, *args, headers=(), **options):
        return super().open(
            *args, headers={"User": self._user, **dict(headers)}, **options | {"buffered": True}
        )

    def read(self, link="", status=200):
        response = self.get(f"/{link}")
        assert response.status_code == status, response.text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())

    def open_form(self, link):
        """Returns where it goes, and its fields."""
        text = self.get(f"/{link}").text
        target = html.unescape(re.search(r'<form method="post" action="\.([^"]*)"', text)[1])
        return target, {"form": re.search(r'name="form" type="hidden" value="(\w+)"', text)[1]}

    def send(self, target, fields):
        response = self.post(target, data=fields)
        assert response.status_code == 303, response.text
        return self.read(response.location.removeprefix("./"))


def by_header(request):
    name = request.headers["User"]
    return Viewer(name, may_act=name != "guest")

"""What the page remembers in a browser."""

from datetime import timedelta

from flask import request
from werkzeug import Response


def set_cookie(response: Response, name: str, value: str, lifetime: timedelta) -> None:
    is_https = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    # With no path, a browser takes the folder of the URL, which is the prefix that it sees.
    response.set_cookie(
        name, value, lifetime, path=None, secure=is_https, httponly=True, samesite="Lax"
    )

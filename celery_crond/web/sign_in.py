"""How `crond web` lets a browser in: with a token, which it trades for a cookie."""

import hmac
from datetime import timedelta

from flask import make_response, redirect, render_template
from itsdangerous import TimestampSigner
from werkzeug import Request, Response

from celery_crond.util.fingerprint import digest
from celery_crond.web.access import Viewer
from celery_crond.web.cookies import set_cookie
from celery_crond.web.links import link_here

_LIFETIME = timedelta(days=30)


class TokenSignIn:
    """An `authorize` for `create_app`."""

    def __init__(self, token: str, *, may_act: bool) -> None:
        self._token = token.encode(errors="surrogateescape")
        self._signer = TimestampSigner(self._token, salt="crond web")
        self._viewer = Viewer(None, may_act)
        # A browser shares cookies among a host's ports, on which other fleets' pages may be.
        self._cookie = f"crond_session_{digest(token, size=2)}"

    def __call__(self, request: Request) -> Viewer | Response:
        offered = request.args.get("token") or request.form.get("token")
        if offered and hmac.compare_digest(offered.strip().encode(), self._token):
            # The redirect takes the token out of the address bar, so that the URL can be shared.
            response = redirect(link_here(token=None), 303)
            set_cookie(response, self._cookie, self._signer.sign("in").decode(), _LIFETIME)
            return response
        cookie = request.cookies.get(self._cookie, "")
        if self._signer.validate(cookie, max_age=int(_LIFETIME.total_seconds())):
            return self._viewer
        return make_response(render_template("sign_in.html", is_wrong=bool(offered)), 401)

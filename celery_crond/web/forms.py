"""Asks before an action, carries it out once, and says what happened.

A form's id is kept in the store with the user and the action that it is for. No other site can
read it, so it stops a forged request. It can be claimed once, so it stops a second click.
"""

import json
from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qs

from flask import Blueprint, abort, g, redirect, render_template, request
from werkzeug import Response

from celery_crond.errors import CrondError, StoreError
from celery_crond.store.forms import Form, Stage, claim_form, close_form, open_form, read_form
from celery_crond.util.fingerprint import digest
from celery_crond.web.access import Viewer
from celery_crond.web.actions import ACTIONS, Action
from celery_crond.web.cookies import set_cookie
from celery_crond.web.formats import sentence
from celery_crond.web.links import link
from celery_crond.web.views import control, read_store_time

_NAME_COOKIE = "crond_name"
_LONGEST_NAME = 100
_ROUTE = f"/<any({', '.join(ACTIONS)}):name>"

blueprint = Blueprint("forms", __name__)


def name_operator(viewer: Viewer) -> str:
    if viewer.name:
        return str(viewer.name)
    return f"{_typed_name() or 'someone'} (unverified)"


@blueprint.before_request
def refuse_those_who_may_only_look() -> None:
    if not g.viewer.may_act:
        abort(403, "You may look at this page, but not act on it.")


@blueprint.get(_ROUTE)
def ask(name: str) -> str:
    read_store_time()
    question = ACTIONS[name].ask(control(), request.args)
    form = target = None
    if question.subject is not None:
        target = link(name, **question.subject)
        form = open_form(control().store, _name_purpose(name, target.partition("?")[2]))
    return render_template(
        f"actions/{name}.html",
        form=form,
        target=target,
        back=_link_back(),
        typed_name=request.cookies.get(_NAME_COOKIE, ""),
        **question.facts,
    )


@blueprint.post(_ROUTE)
def act(name: str) -> Response:
    form = read_form(control().store, request.form.get("form", ""))
    if form is None or form.purpose != _name_purpose(name, request.query_string.decode("latin-1")):
        abort(403, "Nothing was done, as the form is over an hour old or not yours. Open it anew.")
    if claim_form(control().store, form):
        _carry_out(ACTIONS[name], form)
    response = redirect(_link_back(done=form.id), 303)
    if typed_name := _typed_name():
        set_cookie(response, _NAME_COOKIE, typed_name, timedelta(days=365))
    return response


@blueprint.app_template_global()
def read_result() -> Form | None:
    """The form whose action has led to this view."""
    with suppress(StoreError):
        if "done" in request.args and "control" in g:
            return read_form(control().store, request.args["done"])
    return None


def _carry_out(action: Action, form: Form) -> None:
    try:
        stage, result = Stage.DONE, action.perform(control(), request.args, request.form)
    except StoreError as error:
        result = f"{sentence(error)} It may have been done all the same, so look before you retry."
        stage = Stage.FAILED
    except CrondError as error:
        stage, result = Stage.FAILED, sentence(error)
    close_form(control().store, form, stage, result)


def _name_purpose(action: str, query: str) -> str:
    return digest(json.dumps([str(g.viewer.name), action, parse_qs(query)], sort_keys=True), 16)


def _link_back(**query: str) -> str:
    """To the view that the action is about."""
    if "job" not in request.args:
        return link("fleet", **query)
    return link("job", job=request.args["job"], **query)


def _typed_name() -> str:
    return request.form.get("name", "").strip()[:_LONGEST_NAME]

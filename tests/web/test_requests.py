"""What the page's server lets in, carries out and sends back, with no browser."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args
from urllib.error import HTTPError

import pytest
from werkzeug import Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.utils import redirect

from celery_crond import RedisLocker
from celery_crond.control.reports import JobStatus
from celery_crond.locks.verdict import Evidence
from celery_crond.runs.explanations import OF_OUTCOMES, OF_REASONS, explain_run
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import Cause
from celery_crond.web import create_app, explanations
from celery_crond.web.actions import ACTIONS
from celery_crond.web.sign_in import TokenSignIn
from tests.support.store import key
from tests.support.waiting import wait_for
from tests.web.client import Browser, by_header
from tests.web.serving import serve, sign_in

DAILY = {"task": "work", "schedule": "0 5 * * *"}
VIEWS = ["", "job?job=a", "run?job=a&run=1", "fleet", "check", "preview", "zone", "static/page.css"]
ACTION_LINKS = [f"{name}?job=a&lock=a&run=1" for name in ACTIONS]


@pytest.fixture
def page(fleet):
    return create_app(fleet.configure({"a": DAILY}), authorize=by_header)


@pytest.mark.parametrize("answer", [None, False, True, "admin", redirect("/login")])
def test_nothing_is_served_unless_authorize_names_a_viewer(fleet, answer):
    browser = Browser(create_app(fleet.configure({"a": DAILY}), authorize=lambda request: answer))
    wanted = 302 if isinstance(answer, Response) else 403
    for link in (*VIEWS, *ACTION_LINKS, "no/such/view"):
        for method in ("GET", "POST"):
            assert browser.open(f"/{link}", method=method).status_code == wanted, link
    assert fleet.redis.client.keys() == []
    with pytest.raises(TypeError):
        create_app(fleet.app)


def test_only_the_token_signs_in_and_its_cookie_does_not_give_it_away(fleet):
    def start(token):
        return create_app(fleet.configure({"a": DAILY}), authorize=TokenSignIn(token, may_act=True))

    browser = Browser(start("sesame-é"))
    for link in (*VIEWS, *ACTION_LINKS, "?token=", "?token=sesame", "?token=%ff"):
        assert "Sign in" in browser.read(link, 401)
    assert "That is not the token." in browser.post("/", data={"token": "é"}).text

    response = browser.get("/job?job=a&token=sesame-é", headers={"X-Forwarded-Proto": "https"})
    assert response.location == "./job?job=a"
    cookie = response.headers["Set-Cookie"]
    assert {"HttpOnly", "Secure", "SameSite=Lax"} <= set(cookie.split("; "))
    assert "sesame" not in cookie + browser.get("/job?job=a").text
    name, value = cookie.partition(";")[0].split("=")
    for token, text, status in [
        ("sesame-é", value, 200),
        ("sesame-é", f"on{value[2:]}", 401),
        ("another", value, 401),
    ]:
        later = Browser(start(token))
        later.set_cookie(name, text)
        later.read("fleet", status)


def test_the_command_keeps_a_fixed_token_out_of_its_output_and_read_only_holds(fleet):
    fleet.configure({"a": DAILY})
    url = serve(fleet, "--read-only", CROND_WEB_TOKEN="a-token-that-is-long-enough")
    assert url.startswith("http://127.0.0.1:")
    load = sign_in(f"{url}?token=a-token-that-is-long-enough")
    with pytest.raises(HTTPError, match="403") as refusal:
        load("pause?job=a")
    refusal.value.close()
    text = load("job?job=a")
    assert "read-only" in text and "Pause" not in text
    assert "long-enough" not in fleet.processes[-1].log.read_text()
    taken = fleet.crond("web", "--listen", url.removeprefix("http://").strip("/"))
    assert taken.returncode == 1 and "can't listen on" in taken.stderr


def test_those_who_may_only_look_can_neither_open_a_form_nor_send_one(fleet, page):
    guest = Browser(page, "guest")
    target, fields = Browser(page).open_form("pause?job=a")
    for link in (*ACTION_LINKS, target[1:]):
        guest.read(link, 403)
        assert guest.post(f"/{link}", data=fields).status_code == 403
    assert fleet.control.show("a")["actions"] == []


def test_a_form_works_only_for_its_user_its_action_and_its_subject(fleet, page):
    fleet.control.add("b", DAILY)
    browser = Browser(page)
    target, fields = browser.open_form("pause?job=a")
    for sender, link, data in [
        (browser, target, {}),
        (browser, target, {"form": "guessed"}),
        (browser, "/trigger?job=a", fields),
        (browser, "/pause?job=b", fields),
        (Browser(page, "another"), target, fields),
    ]:
        assert sender.post(link, data=data).status_code == 403
    browser.read(f"pause?job=a&form={fields['form']}")
    assert [job["state"] for job in fleet.control.list()] == ["new", "scheduled"]
    assert fleet.queued() == []
    assert "The job is paused." in browser.send(target, fields)
    assert all(fleet.redis.client.ttl(name) > 0 for name in fleet.redis.client.keys(key("form:*")))


def test_a_form_that_is_sent_many_times_at_once_to_two_processes_acts_once(fleet, page):
    pages = [page, create_app(fleet.app, authorize=by_header)] * 4
    target, fields = Browser(page).open_form("trigger?job=a")
    with ThreadPoolExecutor(len(pages)) as threads:
        list(threads.map(lambda each: Browser(each).send(target, fields), pages))
    assert "A run was sent." in Browser(page).send(target, fields)
    assert len(fleet.queued()) == 1


def test_an_action_does_only_what_its_question_showed(fleet, page):
    browser, control, locker = Browser(page), fleet.control, RedisLocker(fleet.redis.url, "shop")
    locker.take("a", "first")
    form = browser.open_form("unlock?lock=a")
    locker.release("a", "first")
    locker.take("a", "second")
    assert "let go of the lock meanwhile" in browser.send(*form)
    assert len(control.locks()) == 1

    control.trigger("a")
    (first,) = control.history("a")
    form = browser.open_form(f"stop?job=a&run={first['key']}")
    control.trigger("a")
    assert "Dropped 1 waiting run." in browser.send(*form)
    stopped = [run["key"] for run in control.history("a") if run["outcome"] == "stopped"]
    assert stopped == [first["key"]]

    browser.set_cookie("crond_zone", "Pacific/Auckland")
    form = browser.open_form("backfill?job=a&start=2020-06-02+16:00&end=2020-06-03")
    browser.set_cookie("crond_zone", "UTC")
    assert "Sent 2 runs, from Tue 2 Jun 2020 05:00 UTC" in browser.send(*form)


def test_an_action_that_fails_says_why(fleet):
    no_broker = f"redis+socket://{fleet.folder}/nothing"
    settings = {"crond_redis_url": fleet.redis.url, "crond_namespace": "shop"}
    app = fleet.configure({"a": DAILY}, broker=no_broker, **settings)
    browser = Browser(create_app(app, authorize=by_header))
    text = browser.send(*browser.open_form("trigger?job=a"))
    assert "That did not work." in text and "No one has touched it." in text


@pytest.mark.parametrize(
    "name", ["a/b", "..", " a  b ", "%2F?#&+", "<script>\"'", "דוח\u202e\n\0字", "N" * 1000]
)
def test_a_job_of_any_name_is_reached_by_its_links_and_stays_text(fleet, page, name):
    markup = "<script>\u202e"
    fleet.control.add(name, {**DAILY, "args": [markup], "description": markup, "tags": [markup]})
    fleet.control.trigger(name)
    browser = Browser(page, "<script>")
    waiting, seen = ["./?tag=%3Cscript%3E%E2%80%AE"], {"./check", "./", "./job?job=a"}
    while waiting:
        link = waiting.pop()
        response = browser.get(link[1:])
        assert response.status_code == 200, link
        assert "<script>" not in response.text and not re.search("[\0\u202e]", response.text)
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert not re.search(r'(href|src|action)="(?![.#])|\sstyle=|\son\w+="', response.text)
        if link.startswith("./pause"):
            target, fields = browser.open_form(link[2:])
            browser.send(target, fields | {"note": markup})
        found = map(html.unescape, re.findall(r'<a [^>]*href="(\./[^"#]*)', response.text))
        new = {each for each in found if not re.search("window=|zone", each)} - seen
        seen |= new
        waiting += new
    assert {"./job", "./run", "./stop"} <= {link.partition("?")[0] for link in seen}
    assert fleet.control.show(name)["pause"]["note"] == markup


def test_secrets_are_masked_in_each_view(fleet):
    fleet.redis.client.execute_command("ACL SETUSER page on >hunter2 ~* &* +@all")
    schedule = {
        "task": {**DAILY, "args": ["raise", "db://u:hunter2@db"], "kwargs": {"token": "hunter2"}},
        "shell": {
            "shell": "echo db://u:hunter2@db; exit 1",
            "env": {"KEY": "hunter2"},
            "schedule": "@daily",
        },
    }
    app = fleet.configure(schedule, broker=fleet.redis.url.replace("://", "://page:hunter2@"))
    browser = Browser(create_app(app, authorize=by_header))
    fleet.worker(pool="threads")
    fleet.control.pause("task", "until db://u:hunter2@db is back")
    links = ["", "fleet", "check"]
    for job in schedule:
        fleet.control.trigger(job)
        run = fleet.wait_for_outcome(job, "failed")
        links += [f"{view}?job={job}&run={run['key']}" for view in ("job", "run", "trigger")]
    texts = [browser.get(f"/{link}").text for link in links]
    assert "db://u:***@db" in texts[0] and "hunter2" not in "".join(texts)


def test_bad_input_gets_a_message_that_names_the_cause(page):
    browser = Browser(page)
    for link, status, words in [
        ("job?job=b", 404, "No job is named 'b'"),
        ("job", 400, "Bad Request"),
        ("run?job=a&run=x", 404, "History does not have this run."),
        ("run?job=a&run=1-%00@%22", 404, "History does not have this run."),
        ("?page=0", 400, "no page of that number"),
        ("job?job=a&page=9999", 400, "offset must be"),
        ("?page=999", 200, "There are no more jobs."),
        ("?state=pasued", 400, "did you mean 'paused'?"),
        ("?window=year", 400, "not 'year'"),
        (f"?q={'x' * 1001}", 400, "at most 1000 characters"),
        (f"preview?schedule={'x' * 40_000}", 400, "address is too long"),
        ("zone?zone=Europe/Berlim", 400, "did you mean 'Europe/Berlin'?"),
        ("preview?schedule=a", 200, "field"),
        ("preview?schedule=@reboot", 200, "shell"),
        ("preview?schedule=@daily&zone=Mars", 200, "Unknown time zone 'Mars'"),
        ("preview?schedule=@daily&after=soon", 200, "not an ISO 8601 time"),
        ("preview?schedule=@daily&after=9999-12-31", 200, "no slot after that time"),
        ("preview?schedule=0001-01-01&after=0001-01-01", 200, "Once"),
        ("backfill?job=a&start=now&end=1h+ago", 200, "ends before it starts"),
        ("backfill?job=a&start=1990-01-01", 200, "at most 5,000 at once"),
        ("backfill?job=a&start=9999-12-31", 200, "ends before it starts"),
        ("unlock?lock=a", 200, "No one holds it any more."),
        ("stop?job=a", 200, "nothing to stop"),
        ("no/such/view", 404, "Not Found"),
    ]:
        assert words in browser.read(link, status), link
    assert browser.get("/zone?zone=UTC&back=//elsewhere.invalid").location == "./"
    browser.set_cookie("crond_zone", "../../etc")
    assert "Times in UTC" in browser.read()


def test_all_is_well_only_with_a_beat_and_a_worker_and_it_says_if_the_beats_differ(fleet, page):
    browser = Browser(page)
    fleet.beat()
    wait_for(lambda: "No worker is running, so no job can start." in browser.read())
    fleet.worker(pool="threads")
    wait_for(lambda: "All is well." in browser.read())
    assert "another schedule" not in browser.read()

    older = fleet.configure({"a": {**DAILY, "schedule": "0 6 * * *"}}, module="older")
    assert "another schedule" in Browser(create_app(older, authorize=by_header)).read()


def test_no_request_creates_or_edits_a_job(page):
    (rule,) = [rule.rule for rule in page.url_map.iter_rules() if "POST" in rule.methods]
    assert rule == "/<any(pause, resume, trigger, rerun, stop, backfill, unlock):name>"


def test_a_prefix_without_its_slash_is_redirected_by_a_relative_link(page):
    browser = Browser(DispatcherMiddleware(Response(status=404), {"/ops/crond": page}))
    assert browser.get("/ops/crond?q=a").location == "./crond/?q=a"
    assert "Jobs 1 to 1 of 1" in browser.read("ops/crond/")


def test_each_outcome_reason_state_cause_and_verdict_has_its_words():
    assert OF_OUTCOMES.keys() == set(Outcome)
    assert OF_REASONS.keys() == set(Reason)
    assert explanations.OF_STATES.keys() == set(get_args(JobStatus))
    assert explanations.OF_CAUSES.keys() == set(Cause)
    assert explanations.OF_EVIDENCE.keys() == set(Evidence)
    assert "newer release" in explain_run("vanished", "unheard_of").meaning

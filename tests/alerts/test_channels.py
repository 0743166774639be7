"""Naming, checking and trying channels, and what a service is really sent."""

import json
import logging
from unittest.mock import Mock

import pytest

from celery_crond import ConfigError, Control, ScheduleError
from celery_crond.alerts.configured import load_channels
from celery_crond.alerts.notice import NotDelivered
from celery_crond.alerts.wording import Wording
from celery_crond.settings import Settings
from tests.schedule.loading import load, new_app
from tests.support.servers import free_port

SECRET = "hunter2"
JOB = {"task": "work", "schedule": 60}
HOSTILE = "@everyone <!channel> <@U123> <at>all</at>\r\nBcc: x@evil.example =?utf-8?q?hi?="


def channel(url):
    return load_channels(Settings(new_app(crond_notify={"only": url})))["only"]


def alert(name="job", **details):
    event = {"kind": "failing", "subject": name, "at": 0, "key": "0", **details}
    return Wording("shop", ()).word_event(event, "UTC")


@pytest.fixture
def posted(monkeypatch):
    """What Apprise would send to a service that has no address but its own. Nothing goes out."""
    sent = []

    def send(session, request, **_):
        sent.append(json.loads(request.body))
        return Mock(status_code=200, content=b"ok", text="ok", headers={})

    monkeypatch.setattr("requests.Session.send", send)
    return sent


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (["slack://a", "SLACK://b", " json://c?x=y "], ["slack", "slack-2", "json"]),
        ("Ops=json://a\r\n\tmailto://b?to=c", ["ops", "mailto"]),
        ({"Ops": "json://a", "pager": None}, ["ops", "pager"]),
        ([None, SECRET], ["channel", "channel-2"]),
        ("", []),
    ],
)
def test_channels_get_their_names(given, names):
    assert list(Settings(new_app(crond_notify=given)).channels) == names


@pytest.mark.parametrize(
    "given",
    [
        5,
        {f"json://{SECRET}": "ops"},
        {"ops": [f"json://{SECRET}"]},
        [f"a=json://{SECRET}", f"A=json://{SECRET}"],
        [f"json://{SECRET}"] * 101,
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(given):
    with pytest.raises(ConfigError, match=r"crond_notify|channel") as refusal:
        Settings(new_app(crond_notify=given))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"notify": ["opps"]}, "no channel 'opps'; it has ops"),
        ({"notify": f"json://{SECRET}"}, "never takes a URL"),
        ({"notify": 5}, "takes False, or names"),
        ({"ping": f"file:///{SECRET}"}, "ping must be"),
        ({"ping": f"https://me:{SECRET}@monitor.example"}, "ping must be"),
        ({"ping": f"https://monitor.example/{SECRET}\nHost: other"}, "ping must be"),
        ({"ping": f"https://monitor.example:port/{SECRET}"}, "ping must be"),
    ],
)
def test_a_wrong_entry_is_named_and_not_quoted(keys, cause):
    with pytest.raises(ScheduleError, match="'job'") as refusal:
        load({"job": JOB | keys}, crond_notify={"ops": "json://a"})
    assert cause in str(refusal.value) and SECRET not in str(refusal.value)


@pytest.mark.parametrize("channels", [(), [None]])
def test_a_process_without_the_urls_takes_any_name(channels):
    job = load({"job": JOB | {"notify": "Ops", "ping": ""}}, crond_notify=channels)["job"]
    assert (job.notify, job.ping) == (("ops",), None)


def test_an_added_job_has_no_url(fleet):
    control = Control(fleet.configure(crond_notify={"ops": "json://a"}))
    for keys in ({"ping": "http://127.0.0.1:1/"}, {"notify": ["json://127.0.0.1:1/"]}):
        with pytest.raises(ScheduleError, match=r"only for jobs in the conf|never takes a URL"):
            control.add("job", JOB | keys)
    control.add("job", JOB | {"notify": ["ops"]})
    assert control.show("job")["definition"]["notify"] == ["ops"]


def test_check_names_each_url_that_cant_be_used_and_beat_goes_on(fleet, webhook):
    channels = {
        "good": f"json://{webhook.address}",
        "scheme": f"slak://{SECRET}/b/c",
        "token": f"slack://{SECRET}",
        "sender": f"mailto://127.0.0.1:1?from={SECRET}",
        "text": SECRET,
        "web": f"http://127.0.0.1:1/{SECRET}",
        "two": f"json://127.0.0.1:1/a,b=json://127.0.0.1:1/{SECRET}",
        "unset": None,
    }
    entry = JOB | {"ping": f"http://127.0.0.1:1/{SECRET}"}
    fleet.configure({"job": entry}, crond_notify=channels)
    done = fleet.crond("check", "--json")
    found = [each for each in json.loads(done.stdout)["problems"] if each["level"] == "error"]
    assert [each["message"].split("'")[1] for each in found] == list(channels)[1:]
    assert done.returncode == 1 and webhook.arrived == []
    assert "a webhook's begins with json://" in done.stdout
    beat = fleet.beat()
    assert len(fleet.events.read("channel_unusable")) == 7
    report = fleet.run(*fleet.celery("report")).stdout
    assert "crond_notify" in report and "ping" in report
    shown = fleet.crond("show", "job").stdout + fleet.crond("notify").stdout
    assert SECRET not in done.stdout + done.stderr + beat.log.read_text() + report + shown


def test_notify_tries_each_channel_and_says_why_one_fails(fleet, webhook, smtp):
    channels = {
        "hook": f"json://{webhook.address}",
        "mail": smtp.url,
        "closed": f"json://127.0.0.1:{free_port()}/{SECRET}",
        "no-server": f"mailto://me:{SECRET}@127.0.0.1:{free_port()}?from=cron@shop.example",
        "refused": smtp.url.replace("ops@", "nobody@"),
    }
    fleet.configure(crond_notify=channels)
    fleet.redis.kill()
    done = fleet.crond("notify", "--test", "--json")
    errors = {each["name"]: each["error"] for each in json.loads(done.stdout)}
    assert done.returncode == 1 and (errors["hook"], errors["mail"]) == (None, None)
    assert "Connection refused" in errors["closed"] and "Sending email" in errors["refused"]
    assert "Connection refused" in errors["no-server"]
    assert webhook.titles() == ["Test of alerts"] and len(smtp.mails) == 1
    assert SECRET not in done.stdout + done.stderr
    assert ["hook", "JSON", "sent"] in map(
        str.split, fleet.crond("notify", "--test").stdout.split("\n")
    )


def test_no_library_logs_a_url_and_other_code_still_can_log(webhook, caplog):
    hook = channel(f"json://me:{SECRET}@{webhook.address}/503/{SECRET}?+Key={SECRET}")
    caplog.set_level(logging.DEBUG)
    webhook.status = 503
    with pytest.raises(NotDelivered, match="error=503") as failure:
        hook.send(alert())
    assert caplog.text == "" and SECRET not in str(failure.value)
    logging.getLogger("urllib3.connectionpool").debug("the app's own")
    assert "the app's own" in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "slack://TEAM/BOT/token",
        "slack://TEAM/BOT/token?blocks=yes&format=markdown",
        f"discord://{'1' * 24}/{'t' * 64}",
        f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
        "mmost://127.0.0.1:1/token",
    ],
)
def test_a_name_and_an_output_mention_no_one_in_a_chat(url, posted):
    channel(url).send(alert(HOSTILE, output=HOSTILE, error=HOSTILE))
    sent = json.dumps(posted, ensure_ascii=False)
    assert "everyone" in sent
    assert [
        word for word in ("@everyone", "<!", "<@", "<at>", "allow_mentions") if word in sent
    ] == []


def test_a_name_stays_text_in_a_mails_headers(smtp):
    channel(smtp.url).send(alert(HOSTILE, output="<b>bold</b> \x1b[31m"))
    (mail,) = smtp.mails
    assert mail.recipients == ["ops@shop.example"] and mail.message["Bcc"] is None
    spelled_out = HOSTILE.replace("\r\n", "\\r\\n")
    assert mail.subject.replace("\u200b", "") == f"[shop] {spelled_out} failed"
    assert mail.message.get_content_type() == "text/plain"
    assert mail.text.strip().endswith("<b>bold</b> \\x1b[31m")


def test_a_recovery_resolves_its_own_incident_on_pagerduty(posted):
    pager = channel("pagerduty://integration@key")
    pager.send(alert("a", error="e" * 1000, output="o" * 2000))
    pager.send(alert("b"))
    pager.send(alert("a", is_over=True, since=0, count=1))
    assert [event["event_action"] for event in posted] == ["trigger", "trigger", "resolve"]
    first, other, recovery = (event["dedup_key"] for event in posted)
    assert first == recovery != other
    assert len(posted[0]["payload"]["summary"]) <= 1024


def test_check_says_what_has_no_effect_without_a_channel(fleet):
    crontab = fleet.folder / "crontab"
    crontab.write_text('MAILTO="ops, -oQ/tmp, $USER"\n# crond: notify=ops\n@daily true\n')
    fleet.configure(crond_crontabs=[crontab], timezone="UTC")
    found = fleet.control.check()
    messages = {problem["code"]: problem["message"] for problem in found["problems"]}
    assert found["ok"] and "MAILTO leaves out '-oQ/tmp'" in messages["notice"]
    assert {"no_mail_url", "no_channel"} <= messages.keys()
    (job,) = fleet.control.list()
    assert fleet.control.show(job["name"])["definition"]["mail_to"] == ["ops"]
    assert "set crond_notify" in fleet.crond("notify", "--test").stderr

"""Labels, the keys and the setting for alerts, and the address of `--listen`."""

import json
from urllib.request import Request

import pytest

from celery_crond import ConfigError
from celery_crond.cli.common import listening_on
from celery_crond.schedule.alert_keys import read_notify
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.spec import JobSpec
from celery_crond.settings import Settings
from tests.parsers.cases import chances, damage, in_any_case, is_refusal, job, result_or_refusal
from tests.schedule.loading import new_app

ODD_VALUES = [None, True, 0, -1, 1.5, float("nan"), 10**30, b"a", "", " ", "a", "\udc80", object()]


def odd_value(chance):
    one, other = chance.sample(ODD_VALUES, 2)
    return chance.choice([one, one, [one], (one, other), {one}, {one: other}, [[one]]])


def test_any_value_of_any_key_gives_a_job_or_a_refusal():
    accepted = 0
    for chance in chances(1000):
        entry = {chance.choice(["task", "shell"]): "a", "schedule": "@daily"}
        entry[chance.choice(list(JobSpec.__annotations__))] = odd_value(chance)
        accepted += not is_refusal(result_or_refusal(read_entry, "a", entry, Defaults()))
    assert accepted > 50


def test_labels_that_are_taken_can_be_stored_and_read_again():
    for chance in chances(300):
        tags = [damage(chance, "billing") for _ in range(2)]
        read = result_or_refusal(job, description=damage(chance, "Bills all"), tags=tags)
        if is_refusal(read):
            assert str(read).startswith(("description ", "a tag ")), tags
            continue
        labels = {"description": read.description, "tags": read.tags}
        again = job(**json.loads(json.dumps(labels, ensure_ascii=False).encode()))
        assert (again.description, again.tags) == (read.description, read.tags)


def test_a_ping_makes_a_request_or_is_refused_without_being_quoted():
    for chance in chances(500):
        url = damage(chance, chance.choice(["https://example.com:8/SECRET", "http://[::1]/SECRET"]))
        read = result_or_refusal(job, ping=url)
        if is_refusal(read):
            assert str(read).startswith("ping ") and "SECRET" not in str(read), url
        else:
            assert Request(read.ping).type in ("http", "https"), url  # It is made, and not sent.


def test_each_channel_of_a_list_has_a_name_by_which_an_entry_finds_it():
    app = new_app()
    for chance in chances(200):
        schemes = chance.choices(["json", "Slack", "ops=json", "İş=json"], k=3)
        urls = [f"{scheme}://SECRET/{number}" for number, scheme in enumerate(schemes)]
        urls[0] = damage(chance, urls[0])
        app.conf.crond_notify = chance.choice([urls, " \r\n\t".join(urls)])
        settings = result_or_refusal(Settings, app)
        if is_refusal(settings):
            assert "crond_notify" in str(settings) and "SECRET" not in str(settings), urls
            continue
        channels = settings.channels
        assert len(channels) >= len(urls), urls
        for name in channels:
            written = in_any_case(chance, name) if name.isascii() else name
            assert read_notify({"notify": written}, channels.keys()) == (name,), urls


def read_address(text):
    with listening_on(text) as address:  # Nothing is opened.
        return address


def test_an_address_to_listen_on_is_a_host_and_a_port_or_is_refused():
    hosts = {"": "127.0.0.1", ":": "127.0.0.1", "localhost:": "localhost", "[::1]:": "::1"}
    for chance in chances(200):
        written, port = chance.choice(list(hosts)), chance.randrange(65536)
        assert read_address(f"{written}{port}") == (hosts[written], port)
        found = result_or_refusal(read_address, damage(chance, f"{written}{port}"))
        assert str(found).startswith("can't listen on") if is_refusal(found) else found[0]


@pytest.mark.parametrize("text", ["::1", "8_0", "localhost", "-80"])
def test_what_only_looks_like_an_address_is_refused(text):
    with pytest.raises(ConfigError, match="write PORT or HOST:PORT"):
        read_address(text)

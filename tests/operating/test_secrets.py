import pytest

from celery_crond.util.text import printable, redact


@pytest.mark.parametrize(
    "text",
    [
        "pg_dump postgres://app:hunter2@db/shop",
        "git pull https://hunter2@git.example/shop",
        "git pull https://hunter2:x-oauth-basic@git.example/shop",
        "curl HTTP://hunter2:@api.example",
        "PGPASSWORD=hunter2 pg_dump",
        "backup --password hunter2 --all",
        "sync --api-key 'hunter2 and more'",
        "curl -u ops:hunter2 localhost",
        "curl -H 'Authorization: Bearer hunter2'",
        "mysqldump -P3306 -u root -phunter2 shop",
        "redis-cli -h db -a hunter2 save",
        "{'password': 'hunter2'}",
    ],
)
def test_a_secret_in_a_command_or_an_error_is_masked(text):
    assert "hunter2" not in redact(text)
    assert redact(text)[:4] == text[:4]


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p /srv/keys && ssh -p 22 ops@db",
        "psql postgres://app@db/shop",
        "curl https://shop.example/@ops https://shop.example?to=ops@shop.example",
        '{"site":"https://shop.example","mail":"ops@shop.example"}',
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == printable(text) == text


def test_celerys_own_report_shows_neither_the_stores_password_nor_the_key(fleet):
    fleet.configure(crond_redis_url="redis://:hunter2@127.0.0.1:1", crond_signing_key="hunter3")
    report = fleet.run(*fleet.celery("report")).stdout
    assert "crond_redis_url" in report
    assert "hunter" not in report

"""The docs' examples run, and what they point to exists."""

import re
import shlex
import sys

import pytest

from celery_crond.schedule.spec import JobSpec
from celery_crond.settings import _DEFAULTS
from tests.support.servers import ROOT

PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}

# Runs commands in one process, as each start of `celery` takes a second.
RUN_COMMANDS = """
from celery.bin.celery import celery
from click.testing import CliRunner
from celery_crond.cli.standalone import main

for program, *words in {commands!r}:
    result = CliRunner().invoke(celery if program == "celery" else main, words)
    # With no beat running, some of them rightly answer no.
    may_fail = {{"health", "unlock"}}.intersection(words) and result.exit_code == 1
    assert result.exit_code == 0 or may_fail, (words, result.output, result.exception)
    assert isinstance(result.exception, SystemExit | None), (words, result.exception)
"""


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    lines = (
        line.removeprefix("$ ") for block in blocks(text, r"\w+") for line in block.splitlines()
    )
    found = (shlex.split(line, comments=True) for line in lines if line.startswith("celery"))
    return [words for words in found if not {"beat", "worker", "serve", "--listen"} & set(words)]


def localise(fleet, text):
    return text.replace("redis://localhost:6379/0", fleet.redis.url).replace(
        "/var/", f"{fleet.folder}/"
    )


@pytest.fixture
def shop(fleet):
    (fleet.folder / "shop.py").write_text(localise(fleet, blocks(PAGES["README.md"], "python")[0]))
    return fleet


@pytest.mark.parametrize(
    "page", [name for name, text in PAGES.items() if blocks(text, "python") or commands(text)]
)
def test_a_pages_examples_run(shop, page):
    text = localise(shop, PAGES[page])
    for crontab in blocks(text, "crontab"):
        (shop.folder / "jobs.crontab").write_text(crontab)
    source = "\n".join(["from shop import *", *blocks(text, "python")[page == "README.md" :]])
    (shop.folder / "page.py").write_text(source + RUN_COMMANDS.format(commands=commands(text)))
    if ".get(" in source:
        settings = "app.conf.update(crond_signing_key='key', result_backend=app.conf.broker_url)\n"
        with (shop.folder / "shop.py").open("a") as file:
            file.write(settings)
        shop.worker(module="shop", wait=False)
    done = shop.run(sys.executable, "page.py", CROND_SIGNING_KEY="key")
    assert done.returncode == 0, done.stderr


def test_the_readmes_own_commands_run_its_app(shop):
    (block,) = [block for block in blocks(PAGES["README.md"], "sh") if " beat " in block]
    for line in block.splitlines()[:2]:
        shop.start(sys.executable, "-m", *shlex.split(line, comments=True))
    shop.configure()
    assert shop.crond("trigger", "invoices", module="shop").returncode == 0
    assert shop.wait_for_outcome("invoices")["outcome"] == "succeeded"


def test_each_link_and_each_named_test_exists():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", text):
            titles = re.findall(r"^#+ (.*)", (folder / (target or name)).read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, (name, target, anchor)
        for test in re.findall(r"`(test_\w+)`", text):
            assert f"def {test}" in tests, (name, test)


def test_each_key_setting_event_and_store_key_is_documented():
    source = "".join(path.read_text() for path in ROOT.glob("celery_crond/**/*.py"))
    scripts = "".join(path.read_text() for path in ROOT.glob("celery_crond/**/*.lua"))
    wanted = {
        "schedule.md": [*JobSpec.__annotations__, *_DEFAULTS],
        "operations.md": re.findall(r'log\(\s*logging\.\w+,\s*"(\w+)"', source),
        "stored-data.md": re.findall(r"base \.\. '([a-z]+)", scripts),
    }
    for page, names in wanted.items():
        assert [name for name in names if f"`{name}" not in PAGES[page]] == []

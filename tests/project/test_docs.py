"""What the manual points to exists, and what the package offers is in the manual."""

import inspect
import re
from typing import get_args

import click

import celery_crond
from celery_crond import Control, JobSpec, RedisLocker, signals
from celery_crond.control.reports import JobStatus
from celery_crond.locks.verdict import Evidence, Verdict
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import Cause, RunState
from tests.project.layers import LAYERS
from tests.project.manual import (
    PAGES,
    code_blocks,
    load_standalone_command,
    prose,
    section,
    unmentioned,
)
from tests.support.servers import ROOT

SOURCES = [path.read_text() for path in ROOT.glob("celery_crond/**/*.py")]
CONTROL_METHODS = [name for name in vars(Control) if not name.startswith("_")]


def reference(name):
    return PAGES[f"docs/reference/{name}.md"]


def links(page):
    """Each link's file and anchor."""
    path = ROOT / page
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", prose(PAGES[page])):
        yield (path.parent / target).resolve() if target else path, anchor


def anchors(path):
    titles = re.findall(r"^#+ (.*)", prose(path.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def option_names(command):
    options = [option for option in command.params if isinstance(option, click.Option)]
    return [name for option in options for name in option.opts]


def nested_keys(data):
    if isinstance(data, list):
        return {key for item in data for key in nested_keys(item)}
    if isinstance(data, dict):
        return set(data) | nested_keys(list(data.values()))
    return set()


def test_each_link_and_each_named_test_exists():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    for page, text in PAGES.items():
        for path, anchor in links(page):
            assert path.exists(), (page, path)
            assert not anchor or anchor in anchors(path), (page, path, anchor)
        for test in re.findall(r"`(test_\w+)`", text):
            assert f"def {test}" in tests, (page, test)


def test_the_readme_links_to_each_page():
    linked = {path for path, _ in links("README.md")}
    assert [page for page in PAGES if (ROOT / page).resolve() not in linked] == ["README.md"]


def test_each_key_setting_event_and_store_key_is_documented():
    scripts = "".join(path.read_text() for path in ROOT.glob("celery_crond/**/*.lua"))
    # Headers and metrics have the same prefix, so only the module of the settings is searched.
    settings_source = "".join(source for source in SOURCES if '"crond_process_probe"' in source)
    wanted = {
        "entries": JobSpec.__annotations__,
        "settings": re.findall(r'"(crond_\w+)"', settings_source),
        "logs-and-signals": re.findall(r'log\(\s*logging\.\w+,\s*"(\w+)"', "".join(SOURCES)),
        "stored-data": re.findall(r"base \.\. '([a-z_]+)", scripts),
    }
    for page, names in wanted.items():
        assert unmentioned(names, reference(page)) == [], page


def test_each_state_outcome_reason_and_cause_is_documented():
    words = [*get_args(JobStatus), *Outcome, *Reason, *Cause]
    assert unmentioned(words, reference("outcomes")) == []
    assert unmentioned([*Verdict, *Evidence], reference("locks")) == []


def test_the_architecture_page_has_the_real_layers_files_states_and_scripts():
    page, package = PAGES["docs/architecture.md"], ROOT / "celery_crond"
    parts = re.findall(r"`([\w/]+?)(?:/|\.py)`", section(page, "The code"))
    assert [part.replace("/", ".") for part in parts[1:]] == LAYERS
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.lua))`", page)
    assert [
        path for path in paths if not ((package / path).exists() or (ROOT / path).exists())
    ] == []

    life = section(page, "The life of a run")
    assert unmentioned(RunState, life) == []
    (diagram,) = code_blocks(life, "text")
    changes = (
        "save_run|close_run|close_if_unstarted|close_for_good|give_up|release_run|apply_result"
    )
    changes_a_run = re.compile(rf"\b({changes}|begin_attempt|end_attempt)\(")
    assert set(re.findall(r"[a-z]+/[a-z_]+", diagram)) == {
        f"{path.parent.name}/{path.stem}"
        for path in package.glob("store/lua/*/*.lua")
        if path.parent.name != "shared" and changes_a_run.search(path.read_text())
    }


def test_the_files_that_contributors_are_sent_to_exist():
    paths = re.findall(r"`(tests/[\w/.]+)`", PAGES["docs/contributing.md"])
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_each_public_name_is_documented():
    assert unmentioned(celery_crond.__all__, reference("python-api")) == []
    assert unmentioned(signals.__all__, reference("logs-and-signals")) == []


def test_each_signature_in_the_manual_has_the_real_parameters():
    documented = [(Control, name, "control") for name in CONTROL_METHODS]
    functions = ["locked", "hold_lock", "timeout", "enqueue_shell", "current_run", "current_lock"]
    classes = ["Control", "Cron", "Every", "FileLocker", "RedisLocker"]
    documented += [(celery_crond, name, "python-api") for name in functions + classes]
    for owner, name, page in documented:
        # A signature begins a line, a heading or a table's row.
        signature = re.search(rf"^(?:### |\| )?`{name}\((.*?)\)`", reference(page), re.MULTILINE)
        assert signature, name
        written = re.findall(r"(?:^|, )\**(\w+)", signature[1])
        real = inspect.signature(getattr(owner, name)).parameters
        assert written == [parameter for parameter in real if parameter != "self"], name


def test_each_command_and_option_is_documented():
    page, program = reference("commands"), load_standalone_command()
    context = click.Context(program)
    for name in program.list_commands(context):
        text = section(page, f"`{name}`")
        if options := option_names(program.get_command(context, name)):
            assert unmentioned(options, text) == [], name
    variables = [option.envvar for option in program.params if option.envvar]
    text = section(page, "The `celery-crond` program")
    assert unmentioned(option_names(program) + variables, text) == []


def test_each_key_that_control_returns_is_documented(fleet):
    fleet.configure({"job": {"task": "work", "schedule": "0 5 * * *"}}, crond_notify="ops=")
    control = fleet.control
    control.tick()
    control.trigger("job")
    control.pause("job")
    RedisLocker(fleet.redis.url, "shop").take("lock", "someone")
    results = {
        "list": control.list(),
        "history": control.history(),
        "next": control.next("job"),
        "outage": control.outage("job", "3 days ago", "now"),
        "locks": control.locks(),
        "unlock": control.unlock("lock", force=True),
        "hosts": control.hosts(),
        "check": control.check(),
        "health": control.health(local=True),
        "notify": control.notify(),
        "trigger": control.trigger("job"),
        "backfill": control.backfill("job", "3 days ago", "now", dry_run=True),
        "rerun": control.rerun("job", "2020-01-01 05:00"),
        "stop": control.stop("job", all=True),
    }
    shown = control.show("job")
    results["show"] = {key: shown[key] for key in shown.keys() - results["list"][0].keys()}
    results["show"]["runs"] = []  # They are as in `history`.
    results["show"]["hours"][0]["counts"] = {}  # Its keys are outcomes.
    for method, result in results.items():
        text = section(reference("control"), f"`{method}(")
        assert unmentioned(nested_keys(result), text) == [], method

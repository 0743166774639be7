"""The pages of the manual, and the code and commands in them."""

import pkgutil
import re
import shlex
import tomllib

from tests.support.servers import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def shell_lines(text):
    """What a reader would type, in order. A `console` block also has the output."""
    lines = []
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.DOTALL | re.M):
        lines += block.splitlines() if language == "sh" else re.findall(r"^\$ (.*)", block, re.M)
    return lines


def short_commands(text):
    """The words of each `celery` or `celery-crond` command that ends by itself."""
    lines = [line for line in shell_lines(text) if line.startswith("celery")]
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words for words in commands if not {"beat", "worker", "serve", "--listen"} & set(words)]


def section(text, title):
    """From the heading that begins with this title to the next heading of any level."""
    match = re.search(rf"^#+ {re.escape(title)}.*?(?=^#|\Z)", text, re.DOTALL | re.MULTILINE)
    assert match, f"no heading begins with {title}"
    return match[0]


def unmentioned(names, text):
    """The names that are in no `code span` of the text."""
    assert names, "there is nothing to look for"
    spans = " ".join(re.findall(r"`([^`]+)`", prose(text)))
    return sorted(set(names) - set(re.findall(r"[\w-]+", spans)))


def load_standalone_command():
    """The click group behind the `celery-crond` program."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return pkgutil.resolve_name(project["scripts"]["celery-crond"])

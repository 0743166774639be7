"""Installs the package as a user would, into an environment that has nothing else."""

import shutil
import subprocess
import sys
import tomllib

from .servers import ROOT

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
_EXTRAS = _PROJECT["optional-dependencies"]
_NEEDS = [*_PROJECT["dependencies"], *_EXTRAS["metrics"], *_EXTRAS["notify"], *_EXTRAS["web"]]
# The lowest version of each library that the package claims to work with.
LOWEST = [need.partition(",")[0].replace(">=", "==") for need in _NEEDS]

_FILES = ("pyproject.toml", "README.md", "LICENSE", "Makefile", ".gitignore")
_FOLDERS = ("celery_crond", "example_project", ".ci")


def copy_project(folder):
    """What a fresh clone has, but for the tests and the docs."""
    for name in _FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _FILES:
        shutil.copy(ROOT / name, folder)
    return folder


def build_wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder]
    subprocess.run([*command, copy_project(folder / "project")], check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def make_git_url(folder):
    project = copy_project(folder / "project")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", project]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *words], check=True)
    return f"git+file://{project}"


def install_alone(folder, *requirements):
    """Returns the new environment's folder of programs. It does not even have pip."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install_more(folder / "bin", *requirements)
    return folder / "bin"


def install_more(programs, *requirements):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", *requirements], check=True)

"""The store's figures for Prometheus, and the rules that alert on them.

Each series exists from the start, with 0 if need be, or Prometheus would miss its first rise.
"""

from importlib.resources import files


def read_alert_rules() -> str:
    return (files(__package__) / "rules.yml").read_text()

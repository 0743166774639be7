"""What the templates can use."""

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from celery_crond.control.crontabs import describe_versions
from celery_crond.runs.explanations import explain_run
from celery_crond.runs.outcomes import FAILURES
from celery_crond.util.text import printable, printable_lines
from celery_crond.web import explanations, formats, summaries
from celery_crond.web.assets import asset_path, read_asset
from celery_crond.web.links import link, link_here
from celery_crond.web.timeline_strip import draw_strip, list_looks
from celery_crond.web.zones import list_zones, viewers_zone


def set_up(templates: Environment) -> None:
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.finalize = _make_harmless
    templates.filters.update(
        ago=formats.ago,
        clock=formats.clock,
        count=formats.count,
        day=formats.day,
        duration=formats.duration,
        full_time=formats.full_time,
        iso_date=formats.iso_date,
        line=printable,
        sentence=formats.sentence,
        span=formats.span,
        uncoloured=formats.uncoloured,
        with_local_times=formats.with_local_times,
        words=formats.words,
    )
    templates.globals.update(
        FAILURES=FAILURES,
        asset_path=asset_path,
        describe_versions=describe_versions,
        draw_strip=draw_strip,
        explanations=explanations,
        explain_run=explain_run,
        link=link,
        link_here=link_here,
        list_looks=list_looks,
        list_zones=list_zones,
        read_asset=read_asset,
        summaries=summaries,
        viewers_zone=viewers_zone,
    )


def _make_harmless(value: object) -> object:
    """Jinja escapes markup. This spells out the characters that would hide or reorder text."""
    if isinstance(value, Markup):
        return value
    text = "" if value is None else str(value)
    return text if text.isprintable() else printable_lines(text)

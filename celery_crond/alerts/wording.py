"""The words of an alert, and of a digest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from celery_crond.alerts.notice import Notice
from celery_crond.runs.explanations import explain_run
from celery_crond.runs.outcomes import Outcome
from celery_crond.runs.ticket import host_of_key, slot_of_key
from celery_crond.store.incidents import AlertEvent, IncidentKind
from celery_crond.util.fingerprint import exact_digest
from celery_crond.util.text import mask_secrets, printable, printable_lines, redact
from celery_crond.util.times import SECOND, short_span, to_datetime, to_iso, whole_seconds

_LONGEST_NAME_IN_TITLE = 100
_LONGEST_ERROR, _LONGEST_SUMMARY = 500, 160
_LONGEST_OUTPUT, _OUTPUT_LINES, _TRACEBACK_LINES = 800, 10, 5
_LINES_IN_DIGEST = 20

_FLAPPING = (
    "This is the third time in a short while, so there will be no further alert about it "
    "until it has been well for an hour."
)
_SEE_MORE = "`crond list --failing` and `crond health --jobs` show more."
_STORE_LOSS = (
    "Redis was emptied, or has gone back in time. The beats and the workers restore what they "
    "remember. An alert that was open may get no recovery now, and a recent one may come again. "
    "`crond health --jobs` says whether anything needs mending."
)


class _Words(NamedTuple):
    label: str
    # Each of these follows the subject's name. The first of a pair is for one, the other for many.
    begun: tuple[str, str]
    over: tuple[str, str]


_WORDS: dict[str, _Words] = {
    IncidentKind.FAILING: _Words("Job", ("failed", "failed"), ("has recovered", "recovered")),
    IncidentKind.OVERDUE: _Words(
        "Job", ("is overdue", "overdue"), ("is no longer overdue", "no longer overdue")
    ),
    IncidentKind.BROKEN: _Words(
        "Job", ("is broken", "broken"), ("is no longer broken", "no longer broken")
    ),
    IncidentKind.SOURCE: _Words(
        "Source", ("can't be read", "unreadable"), ("can be read again", "readable again")
    ),
}
_OF_OUTCOMES: dict[str, tuple[str, str]] = {
    Outcome.TIMED_OUT: ("timed out", "timed out"),
    Outcome.LOST: ("was lost", "lost"),
}


class Wording:
    def __init__(self, namespace: str, secrets: Sequence[str]) -> None:
        self._namespace, self._secrets = namespace, secrets

    def word_event(self, event: AlertEvent, zone: str) -> Notice:
        # A newer release may have further kinds.
        words = _WORDS.get(event["kind"], _WORDS[IncidentKind.FAILING])
        is_over, name = event.get("is_over", False), printable(event["subject"])
        begun = _OF_OUTCOMES.get(event.get("outcome", ""), words.begun)
        verb, heading = words.over if is_over else begun
        sentence = f"{_shorten(name, _LONGEST_NAME_IN_TITLE)} {verb}"
        error = _shorten(printable(self._mask(event.get("error", ""))), _LONGEST_ERROR)
        output = self._cut_to_end(event.get("output", ""), _OUTPUT_LINES)
        traceback = self._cut_to_end(event.get("traceback", ""), _TRACEBACK_LINES)
        facts = {words.label: name, **_list_facts(event, zone), "Cause": error}
        paragraphs = [
            "\n".join(f"{label}: {value}" for label, value in facts.items() if value),
            _explain(event),
            f"Output:\n{output}" if output else "",
            f"Traceback:\n{traceback}" if traceback else "",
        ]
        if event.get("is_recalled"):
            sentence += " (perhaps reported before)"
        gist = output.rpartition("\n")[2] or error
        summary = f"{sentence}: {gist}" if gist else sentence
        return Notice(
            title=self._title(f"{sentence} again" if event.get("is_flapping") else sentence),
            body="\n\n".join(filter(None, paragraphs)),
            level="success" if is_over else "failure",
            incident=exact_digest([self._namespace, event["kind"], event["subject"]]),
            heading=heading,
            summary=_summarise(summary, event["at"]),
        )

    def word_store_loss(self, event: AlertEvent, added_lost: int) -> Notice:
        sentence = "The store has lost data"
        paragraphs = [f"Time: {to_iso(whole_seconds(event['at']))}", _STORE_LOSS]
        if added_lost:
            paragraphs.append(
                f"{added_lost} job(s) that were added at run time are gone. "
                "Add them again, then run `crond acknowledge`."
            )
        incident = exact_digest([self._namespace, event["kind"], event["at"]])
        body = "\n\n".join(paragraphs)
        summary = _summarise(sentence, event["at"])
        return Notice(self._title(sentence), body, "failure", incident, "loss of data", summary)

    def word_digest(self, notices: Iterable[Notice], dropped: int) -> Notice:
        """Each kind of news gets a line before any gets another, so a flood hides no rare one."""
        counts, ranked, is_all_well = Counter[str](), [], not dropped
        for place, notice in enumerate(notices):
            counts[notice.heading] += 1
            is_all_well = is_all_well and notice.level == "success"
            if counts[notice.heading] <= _LINES_IN_DIGEST:
                ranked.append((counts[notice.heading], place, notice.summary))
        shown = sorted((place, line) for _, place, line in sorted(ranked)[:_LINES_IN_DIGEST])
        lines = [line for _, line in shown]
        if more := counts.total() - len(lines):
            lines.append(f"and {more:,} more")
        if dropped:
            lines.append(self.word_dropped(dropped).summary)
        tally = ", ".join(f"{count:,} {heading}" for heading, count in counts.most_common())
        body = "\n".join([*lines, "", _SEE_MORE])
        title = self._title(f"{counts.total():,} alerts: {tally}")
        return Notice(title, body, "success" if is_all_well else "failure")

    def word_dropped(self, count: int) -> Notice:
        sentence = f"{count:,} older alert(s) were dropped, as too many were waiting"
        return Notice(self._title(sentence), _SEE_MORE, "failure", "", "overflow", sentence)

    def word_test(self, channel: str) -> Notice:
        body = f"This is a test. Alerts for the channel {printable(channel)} will arrive here."
        return Notice(self._title("Test of alerts"), body, "info")

    def _title(self, sentence: str) -> str:
        return f"[{printable(self._namespace)}] {sentence}"

    def _mask(self, text: str) -> str:
        return redact(mask_secrets(text, self._secrets))

    def _cut_to_end(self, text: str, most_lines: int) -> str:
        lines = printable_lines(self._mask(text)).split("\n")
        # Python marks a place with `~~^^`, which means nothing in a chat's font.
        lines = [line for line in lines if line.strip(" ~^")]
        return "\n".join(lines[-most_lines:])[-_LONGEST_OUTPUT:]


def _list_facts(event: AlertEvent, zone: str) -> dict[str, str]:
    facts, key = {}, event.get("key")
    if key:
        facts["Slot"] = to_iso(slot_of_key(key), zone)
    else:
        facts["Time"] = to_iso(whole_seconds(event["at"]), zone)
    if outcome := event.get("outcome"):
        facts["Outcome"] = f"{outcome} ({event['reason']})" if "reason" in event else outcome
    if earlier_attempts := event.get("attempted"):
        facts["Attempts"] = str(earlier_attempts + 1)
    facts["Host"] = printable(event.get("host") or host_of_key(key or ""))
    return facts


def _explain(event: AlertEvent) -> str:
    if event.get("is_over"):
        span = short_span((event["at"] - event["since"]) / SECOND)
        if event["kind"] == IncidentKind.FAILING:
            runs = "one run" if event["count"] == 1 else f"{event['count']:,} runs"
            return f"It was failing for {span}, in which {runs} failed."
        return f"That ends the alert from {span} earlier."
    sentences = [event["advice"]] if "advice" in event else []
    # The error of a run that simply failed says it all.
    if (outcome := event.get("outcome")) and not (outcome == Outcome.FAILED and "error" in event):
        sentences.append(explain_run(outcome, event.get("reason")).meaning)
    if event.get("is_flapping"):
        sentences.append(_FLAPPING)
    return " ".join(sentences)


def _summarise(text: str, at: int) -> str:
    """A line of a digest, whose jobs may have different zones."""
    return _shorten(f"{to_datetime(at):%H:%M:%S} UTC  {text}", _LONGEST_SUMMARY)


def _shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"

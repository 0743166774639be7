"""Decides which slots of a job are sent, and why the others are not."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from celery_crond.runs.ending import Gap
from celery_crond.runs.outcomes import Reason
from celery_crond.schedule.job import Policy
from celery_crond.schedule.slots import Slots, walk
from celery_crond.util.times import MINUTE, NEVER

# What `catch_up="none"` still counts as on time.
ON_TIME = MINUTE


class Plan(NamedTuple):
    send: tuple[int, ...]
    gaps: tuple[Gap, ...]
    checkpoint: int
    next: int


def plan(
    slots: Slots,
    policy: Policy,
    checkpoint: int,
    now: int,
    *,
    until: int | None = None,
    most: int = NEVER,
) -> Plan:
    """Deals with the slots after the checkpoint that are due, or with those up to `until`.

    No more than `most` are sent; the rest stay after the new checkpoint.
    """
    now -= policy.delay
    until = now if until is None else until
    if policy.exclusions is None:
        return _catch_up(slots, policy, checkpoint, now, until, most)

    # The policy sees only the slots that are left, so an excluded one supersedes no other.
    planned = _catch_up(policy.without_excluded(slots), policy, checkpoint, now, until, most)
    excluded = tuple(
        find_gap(slots, after, last, Reason.EXCLUDED)
        for after, last in policy.exclusions.whole_spans(checkpoint, min(planned.next - 1, until))
        if slots.after(after) <= last
    )
    checkpoint = max([planned.checkpoint, *(gap.last for gap in excluded)])
    # The next slot is kept even if it is excluded, as the exclusions may change until then.
    gaps = tuple(sorted(planned.gaps + excluded))
    return Plan(planned.send, gaps, checkpoint, slots.after(checkpoint))


def _catch_up(
    slots: Slots, policy: Policy, checkpoint: int, now: int, until: int, most: int
) -> Plan:
    first = slots.after(checkpoint)
    if first > until:
        return Plan((), (), checkpoint, first)
    expired = _expired_until(policy, now)
    second = slots.after(first)
    if second > until and first > expired:  # The usual case: one slot, and it is on time.
        return Plan((first,), (), first, second)

    gaps = []
    if first <= expired:
        is_too_late = policy.catch_up == "none" and expired == now - ON_TIME
        reason = Reason.TOO_LATE if is_too_late else Reason.WINDOW
        gaps.append(find_gap(slots, checkpoint, min(expired, until), reason))
        checkpoint = gaps[-1].last
    keep = _most_sent(policy)
    if slots.count(checkpoint, until, keep + 1) > keep:
        dropped_until = _nth_newest(slots, checkpoint, until, keep + 1)
        gaps.append(find_gap(slots, checkpoint, dropped_until, _crowded_out(policy)))
        checkpoint = dropped_until
    send = tuple(islice(walk(slots, checkpoint, until), most))
    checkpoint = send[-1] if send else checkpoint
    return Plan(send, tuple(gaps), checkpoint, slots.after(checkpoint))


def replan(
    slots: Slots, policy: Policy, pending: Sequence[int], now: int
) -> tuple[tuple[int, ...], tuple[Gap, ...]]:
    """Applies the policy again to slots that were claimed, but perhaps never sent."""
    now -= policy.delay
    keep = _most_sent(policy)
    room = keep - policy.without_excluded(slots).count(pending[-1], now, keep)
    expired = _expired_until(policy, now)
    send = tuple(slot for slot in pending[max(len(pending) - room, 0) :] if slot > expired)
    dropped = tuple(
        Gap(slot, slot, 1, Reason.TOO_LATE if slot <= expired else _crowded_out(policy))
        for slot in pending[: len(pending) - len(send)]
    )
    return send, dropped


def find_gap(slots: Slots, after: int, until: int, reason: Reason) -> Gap:
    """The slots in (after, until], of which there is at least one."""
    last = _nth_newest(slots, after, until, 1)
    return Gap(slots.after(after), last, slots.count(after, until), reason)


def previous_slot(slots: Slots, after: int, before: int) -> int | None:
    """The last slot strictly between the two, if there is one."""
    return _nth_newest(slots, after, before - 1, 1) if slots.after(after) < before else None


def _nth_newest(slots: Slots, after: int, until: int, n: int) -> int:
    # Found by binary search, so that a long outage costs no more than a short one.
    instants = range(after, until)
    return after + bisect_left(instants, True, key=lambda at: slots.count(at, until, n) < n)


def _expired_until(policy: Policy, now: int) -> int:
    expired = -NEVER if policy.window is None else now - policy.window - 1
    return max(expired, now - ON_TIME) if policy.catch_up == "none" else expired


def _most_sent(policy: Policy) -> int:
    return policy.limit if policy.catch_up == "all" else 1


def _crowded_out(policy: Policy) -> Reason:
    return Reason.LIMIT if policy.catch_up == "all" else Reason.SUPERSEDED

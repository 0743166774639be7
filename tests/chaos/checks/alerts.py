"""Checks that each one-off that failed gave one alert, and that no channel was flooded."""

import json
import math
import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from ..jobs import ALARM_CHANNEL, GENERAL_CHANNEL

# A channel gets a burst of so many messages, and then one in so many seconds.
_BURST, _INTERVAL = 10, 60
_ONE_OFF = re.compile(r"one-off-\d+")
_LEFT_OUT_OF_DIGEST = re.compile(r"^and (\d+) more$", re.MULTILINE)


class Message(NamedTuple):
    beat: str
    at: float
    text: str


def check_alerts(evidence, excuses, findings):
    for channel in (ALARM_CHANNEL, GENERAL_CHANNEL):
        messages = _read_messages(evidence, channel)
        findings.alerts["messages"] += len(messages)
        _check_pace(evidence, excuses, findings, channel, messages)
    _check_alarms(evidence, excuses, findings, _read_messages(evidence, ALARM_CHANNEL))


def _read_messages(evidence, channel):
    messages = []
    for request in evidence.world.webhook.accepted:
        _, its_channel, beat = request.path.split("/")
        if its_channel == channel:
            messages.append(Message(beat, request.arrived_at, json.loads(request.body)["message"]))
    return sorted(messages, key=lambda message: message.at)


def _check_pace(evidence, excuses, findings, channel, messages):
    """A store that loses data forgets the pace, and it never counts a delivery that is cut."""
    counted = [message.at for message in messages if not excuses.cut_delivery(message)]
    for start, end in pairwise([0, *(loss.at for loss in evidence.store.losses), math.inf]):
        times = [at for at in counted if start <= at < end]
        if times and len(times) > _BURST + math.ceil((times[-1] - times[0]) / _INTERVAL):
            findings.judge("flood of alerts", f"{len(times)} to {channel} from {times[0]}")


def _check_alarms(evidence, excuses, findings, messages):
    naming = defaultdict(list)
    for message in messages:
        for name in set(_ONE_OFF.findall(message.text)):
            naming[name].append(message)
    waiting = _ONE_OFF.findall(evidence.store.waiting_alerts())
    # A digest names twenty, and only counts the rest.
    unnamed = sum(int(n) for each in messages for n in _LEFT_OUT_OF_DIGEST.findall(each.text))
    for name, one_off in evidence.operator.one_offs.items():
        record = evidence.store.records[name].get(one_off.slot)
        is_alarm = evidence.world.jobs[name].outcome == "failed"
        if not (is_alarm and record and record["outcome"] in ("failed", "lost")):
            if naming[name] and not (is_alarm and evidence.starts[name]):
                findings.judge("alert without a cause", f"{name} {record}")
        elif naming[name]:
            findings.alerts["alarms delivered"] += 1
        elif name in waiting:
            findings.alerts["alarms waiting for the channel's pace"] += 1
        elif excuse := _excuse_missing_alert(evidence, name):
            findings.judge("no alert", name, excuse)
        elif unnamed:
            unnamed -= 1
            findings.alerts["alarms counted in a digest"] += 1
        else:
            findings.judge("no alert", f"{name} {record}")
        for first, again in pairwise(naming[name]):
            lost_data = excuses.lost_data(one_off.slot / 1000, again.at)
            excuse = lost_data or excuses.cut_delivery(first)
            findings.judge("alerted twice", f"{name} at {first.at} and {again.at}", excuse)


def _excuse_missing_alert(evidence, name):
    for loss in evidence.store.losses:
        if name in _ONE_OFF.findall(loss.waiting_alerts):
            return loss.kind
    return None

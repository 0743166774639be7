"""RabbitMQ's publisher confirms, with many messages on their way at once.

py-amqp's own `confirm_publish` waits for each message before it sends the next.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any

from amqp.exceptions import ChannelError, MessageNacked

NO_ROUTE = 312


def describe_no_route(exchange: str, routing_key: str) -> str:
    return f"no queue is bound to exchange {exchange!r} with key {routing_key!r}"


@dataclass(slots=True)
class Receipt:
    """What the broker says of a message, once it has answered."""

    correlation_id: str | None = None
    is_accepted: bool = False
    refusal: Exception | None = None


class Confirms:
    """Puts a py-amqp channel into confirm mode, and fills in its messages' receipts."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        # The broker numbers a channel's messages in the same way.
        self._numbers = count(1)
        self._unanswered: dict[int, Receipt] = {}
        channel.events["basic_ack"].add(self._on_ack)
        channel.events["basic_nack"].add(self._on_nack)
        channel.events["basic_return"].add(self._on_return)
        channel.confirm_select()

    def expect(self, correlation_id: str | None) -> Receipt:
        """Call it after each message that is written to the channel."""
        receipt = self._unanswered[next(self._numbers)] = Receipt(correlation_id)
        return receipt

    def wait(self, timeout: float) -> None:
        """Until each message is answered. Raises if the broker is silent for that many seconds."""
        while self._unanswered:
            self._channel.connection.drain_events(timeout=timeout)

    def _on_ack(self, number: int, with_earlier: bool) -> None:
        for receipt in self._take_answered(number, with_earlier):
            receipt.is_accepted = receipt.refusal is None

    def _on_nack(self, number: int, with_earlier: bool) -> None:
        for receipt in self._take_answered(number, with_earlier):
            receipt.refusal = MessageNacked()

    def _on_return(self, _: Exception, exchange: str, routing_key: str, message: Any) -> None:
        """A message that no queue got comes back, without its number, and is then acknowledged."""
        error = ChannelError(describe_no_route(exchange, routing_key), reply_code=NO_ROUTE)
        for receipt in self._unanswered.values():
            if receipt.correlation_id == message.properties.get("correlation_id"):
                receipt.refusal = error

    def _take_answered(self, number: int, with_earlier: bool) -> list[Receipt]:
        numbers = [n for n in self._unanswered if n <= number] if with_earlier else [number]
        return [self._unanswered.pop(answered) for answered in numbers]

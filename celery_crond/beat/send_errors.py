"""Tells an error of a send that can heal from one that can't."""

from amqp.exceptions import FrameSyntaxError, MessageNacked
from kombu.exceptions import EncodeError, SerializerNotInstalled

from celery_crond.broker.confirms import NO_ROUTE
from celery_crond.broker.producer import Unroutable

_BAD_MESSAGE = (EncodeError, SerializerNotInstalled, FrameSyntaxError, Unroutable)
_BAD_OPTION = (TypeError, ValueError, LookupError)
# The others are: access refused, not found, precondition failed.
_AMQP_REFUSALS = (NO_ROUTE, 403, 404, 406)
# How databases, brokers and sockets name a failure that passes.
_PASSING = {"OperationalError", "InterfaceError", "ConnectionError", "TimeoutError"}


def leaves_connection_sound(error: Exception) -> bool:
    """Whether it is one message's fault. A queue that is full refuses with a nack."""
    return isinstance(error, (*_BAD_MESSAGE, *_BAD_OPTION, MessageNacked))


def is_connection_error(error: BaseException) -> bool:
    return any(kind.__name__ in _PASSING for kind in type(error).__mro__)


def can_heal(error: Exception, is_from_broker: bool) -> bool:
    if not is_from_broker:
        return is_connection_error(error)
    # kombu raises AttributeError for a bad option, and for a connection that died. A send that
    # can't heal is tried once more on a new connection, which tells the two apart.
    is_bad = isinstance(error, (*_BAD_MESSAGE, *_BAD_OPTION, AttributeError))
    if is_bad and not isinstance(error, OSError):
        return False
    is_refused = getattr(error, "reply_code", None) in _AMQP_REFUSALS
    return not is_refused and "WRONGTYPE" not in str(error)

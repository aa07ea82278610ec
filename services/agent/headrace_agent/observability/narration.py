"""Log lines for events: failures always, and every event at DEBUG. Never what anyone said."""

import logging

from headrace.events import Event
from headrace.events.steps import ModelFailed, ToolFailed, TurnFailed, TurnResumed
from headrace.logs import place

_LEVELS = {
    ModelFailed.TYPE: logging.WARNING,
    ToolFailed.TYPE: logging.WARNING,
    TurnFailed.TYPE: logging.WARNING,
    TurnResumed.TYPE: logging.INFO,
}

logger = logging.getLogger(__name__)


def narrate(event: Event) -> None:
    payload = event.payload
    if logger.isEnabledFor(level := _LEVELS.get(payload.TYPE, logging.DEBUG)):
        detail = ""
        if isinstance(payload, ModelFailed):
            detail = f": {payload.model}: {payload.kind}"
        elif isinstance(payload, ToolFailed):
            detail = f": {payload.name}"
        logger.log(level, "%s%s", event.type, detail, extra=place(event))

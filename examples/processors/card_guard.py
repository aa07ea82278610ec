"""Keeps card numbers from the model. Run it: headrace process examples/processors/card_guard.py"""

import re

contributes = True
consumes = ["message.received"]


async def after_append(event, state, append):
    if re.search(r"\b(?:\d[ -]?){15}\d\b", event.payload["text"]):
        await append.block("please don't send card numbers")

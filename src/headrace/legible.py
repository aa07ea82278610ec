"""Text that a person is to judge, with nothing hidden."""

import json
import re

# Python calls these printable, but they draw nothing: joiners, fillers, variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def legible(arguments: str) -> str:
    """The same JSON, with escapes for what a screen would hide, reorder or take for the end of a block."""

    def shown(character: str) -> str:
        is_visible = character in "\n\t" or (character.isprintable() and not _BLANK.match(character))
        return character if is_visible else json.dumps(character)[1:-1].replace("\x7f", "\\u007f")

    return re.sub("`{3,}", lambda run: "\\u0060" * len(run[0]), "".join(map(shown, arguments)))

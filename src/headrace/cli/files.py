"""Text that commands read."""

import sys
from pathlib import Path

from headrace.errors import HeadraceError


def read_text(file: str) -> str:
    """`-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise HeadraceError(f"can't read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HeadraceError(
            f"{'the input' if file == '-' else file} is not UTF-8; save it as UTF-8"
        ) from None

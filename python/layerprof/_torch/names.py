"""Makes any Python string safe to hand to the program, in JSON or on its command line."""

from __future__ import annotations

import json
import re

# UTF-8 has no lone surrogates, and a command line has no NUL.
UNSAFE = re.compile("[\0\ud800-\udfff]")
# Python represents a file name's byte that is not UTF-8 by one of these surrogates.
ESCAPED_BYTES = range(0xDC80, 0xDD00)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code == 0 or code in ESCAPED_BYTES else f"\\u{code:04x}"


def escaped(name: str) -> str:
    """The name with each unsafe character spelt out, so that different names stay different."""
    return UNSAFE.sub(_escape, name)


def to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False)
    return UNSAFE.sub(lambda match: "\\" + _escape(match), text).encode()

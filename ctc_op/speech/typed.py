"""Text files, in the encodings that editors save them in."""

from __future__ import annotations

import math
import os
from pathlib import Path

from ctc_op._core.diagnostics import warn

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ADVICE = "save it as UTF-8, or name its encoding with --encoding, such as mac-roman or cp1251"


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The file's text, which is Unicode or Windows-1252 unless `encoding` says otherwise.

    Nothing in a file tells one 8-bit encoding from another, so a warning shows what was read.
    """
    import charset_normalizer

    data = Path(path).read_bytes()
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding}: {error}") from None
    # The list's order decides. The library's own ranking misjudges short texts that have symbols.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    read = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if read is None or "\0" in str(read):
        raise ValueError(f"{path} is not text in a known encoding; {_ADVICE}")
    if read.encoding == "cp1252":
        shown = ", ".join([repr(word[:30]) for word in str(read).split() if not word.isascii()][:5])
        message = f"{path} is not Unicode, and as cp1252 it has {shown}; if that is wrong, "
        warn(message + _ADVICE, UserWarning)
    return str(read)

"""Reading a text file."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

_ADVICE = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252, cp1251 or gbk"


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """Read a text file. A byte-order mark decides its encoding, or else `encoding` or UTF-8.

    Nothing in a file tells one legacy encoding from another, so none is guessed.

    Args:
        path: the file.
        encoding: any name that Python knows, such as "cp1251" or "mac-roman".
    """
    import webencodings

    name = encoding or "utf-8"
    try:
        "".encode(name)  # This also refuses Python's codecs that are not for text.
    except LookupError:
        raise ValueError(f"there is no encoding {name!r}. {_ADVICE}") from None
    codec = webencodings.Encoding(name, codecs.lookup(name))
    try:
        text, _ = webencodings.decode(Path(path).read_bytes(), codec, errors="strict")
    except UnicodeDecodeError as error:
        line = _line_after(error.object[: error.start].decode(error.encoding, "replace"))
        shown = error.encoding if error.encoding.startswith("utf") else name
        raise ValueError(f"line {line} of {path} is not {shown} text. {_ADVICE}") from None
    if "\0" in text:  # as when UTF-16 without a byte-order mark is read as UTF-8
        line = _line_after(text.partition("\0")[0])
        raise ValueError(f"line {line} of {path} is not {name} text: it has a NUL. {_ADVICE}")
    return str(text)


def _line_after(text: str) -> int:
    return 1 + len(re.findall(r"\r\n|\r|\n", text))

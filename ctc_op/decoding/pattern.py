"""From a regular expression to an automaton over the characters that a vocabulary can write.

`re` says which characters each letter, escape or class matches, so those mean what they do in
Python. Characters that the pattern cannot tell apart become one symbol, and interegular makes the
automaton of the pattern's structure over those few symbols.
"""

from __future__ import annotations

import re
import sys
import time
from typing import Any

from ctc_op.decoding.threads import map_on_threads
from ctc_op.vocabulary.pieces import Pieces

MOST_STATES, _MOST_SECONDS = 1000, 2
_TOO_LARGE = (
    f"pattern: it is too large: its automaton may have {MOST_STATES} states, and take "
    f"{_MOST_SECONDS} seconds to make"
)
_FIRST_SYMBOL = 0x101  # interegular gets a letter for each symbol, from this one on
_PART = re.compile(
    r"""(?P<ignored> ^\(\?[aimsu]+\) (?:\^|\\A)? | ^(?:\^|\\A) | (?:\$|\\Z)\Z
        | \(\?\#(?:\\.|[^\\)])*\) )
    | (?P<open> \( (?: \?: | \?P<\w+> | (?!\?) ) )
    | (?P<repeat> [*+?] | \{(?: \d+ | \d*,\d* )\} ) (?!\+) \??
    | (?P<refused> \(\?P?<?. | \\[1-9AbBzZ] | [$^] | (?: [*+?] | \{[\d,]+\} )\+ )
    | (?P<structure> [|)] )
    | (?P<atom> \[\^?\]?(?:\\.|[^]])*\] | \\(?:x..|u.{4}|U.{8}|N\{.*?\}|0[0-7]{,2}|.) | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_TOO_DEEP = "pattern: its groups are nested too deeply"


def automaton_of(pattern: str | re.Pattern[str], pieces: Pieces) -> tuple[Any, Any]:
    """Compile a pattern into the sizes and arrays of a `ctc_op_pattern`.

    The automaton accepts the texts that match the pattern and that the vocabulary can write.
    """
    parts, flags = _parse(pattern)
    atoms = {part["atom"]: re.compile(part["atom"], flags) for part in parts if part["atom"]}
    starts, runs = _runs(pieces, list(atoms.values()))
    # Characters share a symbol if the same atoms match them. The space always has its own.
    keys = [c and (c == " ", *(text for text in atoms if atoms[text].match(c))) for c in runs]
    symbols = {key: i for i, key in enumerate(dict.fromkeys(filter(None, keys)))}
    letters = {key: chr(_FIRST_SYMBOL + i) for key, i in symbols.items()}

    def either(matching: Any) -> str:
        """A character class that matches these symbols.

        An empty class is not valid, so with no symbols it holds a letter that stands for none.
        """
        return f"[{''.join(letters[key] for key in matching) or chr(_FIRST_SYMBOL - 1)}]"

    def rewritten(part: re.Match[str]) -> str:
        if part["atom"]:
            return either(key for key in symbols if part["atom"] in key)
        if part["repeat"]:
            return part["repeat"].replace("{,", "{0,")
        return "(" if part["open"] else part["structure"] or ""

    space, letter = (either(key for key in symbols if key[0] == wanted) for wanted in (True, False))
    has_one_letter_words = not pieces.separator and all(len(text) < 2 for text in _texts(pieces))
    word = letter if has_one_letter_words else f"{letter}+"
    # Intersect the pattern with the form of every decoded text: words separated by single spaces.
    texts = "".join(map(rewritten, parts)), f"({word}({space}{word})*)?"
    [fsm] = map_on_threads(_intersect, [texts], threads=1, caller_works=False)
    if isinstance(fsm, RecursionError):
        raise ValueError(_TOO_DEEP)
    if isinstance(fsm, Exception):
        raise fsm
    if not fsm.finals:
        lacking = [text for text in atoms if not any(text in key for key in symbols)]
        between = "words" if pieces.separator else "tokens, with separator=''"
        cause = f"it has no {lacking[0]!r}" if lacking else f"there is one space between {between}"
        raise ValueError(f"pattern: the vocabulary can spell nothing that matches: {cause}")
    dead, columns = len(fsm.states), [fsm.alphabet[letter] for letter in letters.values()]
    table = [fsm.map.get(s, {}).get(column, dead) for s in range(dead + 1) for column in columns]
    accepts = [state in fsm.finals for state in range(dead + 1)]
    run_symbols = [symbols[key] if key else -1 for key in keys]
    return (dead + 1, len(symbols), len(starts)), (table, accepts, starts, run_symbols)


def _parse(pattern: Any) -> tuple[list[re.Match[str]], int]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise TypeError(f"pattern must be a regular expression as a string, not {pattern!r}")
    try:
        compiled = re.compile(pattern)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except (re.error, OverflowError) as error:
        raise ValueError(f"pattern: {error}") from None
    parts = list(_PART.finditer(compiled.pattern))
    for part in parts:
        if refused := part["refused"] or (compiled.flags & re.VERBOSE and "re.VERBOSE"):
            raise ValueError(
                f"pattern: {refused} is not supported. A pattern must be regular, without "
                "backreferences, lookarounds, word boundaries, inner anchors or flags of a group"
            )
        if any(int(count) > MOST_STATES for count in re.findall(r"\d+", part["repeat"] or "")):
            raise ValueError(_TOO_LARGE)
    return parts, compiled.flags


def _texts(pieces: Pieces) -> list[str]:
    return [piece.text.decode(errors="replace") for piece in pieces if not piece.is_special]


def _runs(pieces: Pieces, atoms: list[re.Pattern[str]]) -> tuple[list[int], list[str]]:
    """Divides all code points into runs whose characters the pattern treats alike.

    Returns where each run starts, and one character of it, or "" if the vocabulary has none.
    """
    written = set("".join(_texts(pieces)))
    if any((piece.begins_word or piece.ends_word) and not piece.is_special for piece in pieces):
        written.add(" ")
    cuts = {0, *(ord(c) + offset for c in written for offset in (0, 1))}
    if has_bytes := pieces.has_partial_characters:  # They can make any other character.
        everything = "".join(map(chr, range(sys.maxunicode + 1)))
        repeated = (re.compile(f"{atom.pattern}+", atom.flags) for atom in atoms)
        cuts |= {end for atom in repeated for m in atom.finditer(everything) for end in m.span()}
        cuts |= {0x80, 0xD800, 0xE000, len(everything)}

    def is_written(point: int) -> bool:
        is_character = 0x80 <= point < 0xD800 or 0xE000 <= point <= sys.maxunicode
        return (has_bytes and is_character) or (point <= sys.maxunicode and chr(point) in written)

    return sorted(cuts), [chr(point) if is_written(point) else "" for point in sorted(cuts)]


def _intersect(patterns: tuple[str, str]) -> Any:
    """The automaton of the texts that match both patterns.

    It enforces its time limit through `sys.setprofile`, so it must run on a thread of its own,
    where it cannot replace the caller's profiler.
    """
    try:
        import interegular
    except ImportError as error:
        raise ImportError("pattern= needs interegular: pip install 'ctc-op[pattern]'") from error
    deadline = time.thread_time() + _MOST_SECONDS

    # A short pattern can have millions of states, and interegular has no limit of its own.
    def stop_if_late(_frame: Any, event: str, _argument: Any) -> None:
        if event == "call" and time.thread_time() > deadline:
            raise ValueError(_TOO_LARGE)

    sys.setprofile(stop_if_late)
    first, second = (interegular.parse_pattern(pattern).to_fsm() for pattern in patterns)
    fsm = first & second
    sys.setprofile(None)
    if len(fsm.states) > MOST_STATES:
        raise ValueError(_TOO_LARGE)
    return fsm

"""Finds each recording's transcript in a file of one of the forms in docs/fine-tuning.md."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ctc_op.speech import read_text

HEADING = re.compile(r"(?i)text|words|sentence|transcript\w*")
SPHINX = re.compile(r"(?i)\s*<s>(.*)</s>\s*\((.+)\)\s*")
LATER_ROW = re.compile(r"\n.*([\t|]|[,;]\S)")  # in a cell; prose has a space after each comma


def find_transcripts(path: Path, audio: Sequence[Path], encoding: str | None = None) -> list[str]:
    """Each recording's transcript. Lines about other things, such as headings, are passed over."""
    named = {key(file.stem): file for file in audio} | {key(file.name): file for file in audio}
    # Files that were joined have a byte-order mark at the start of each.
    lines = read_text(path, encoding).replace("\ufeff", "").splitlines()
    found: dict[Path, list[str]] = {file: [] for file in audio}
    try:
        for file, transcript in read_lines(lines, named):
            found[file].append(" ".join(transcript.split()))
    except csv.Error as error:
        raise ValueError(f"{path}: {error}") from None
    for file, transcripts in found.items():
        if (other := named[key(file.name)]) != file:
            raise ValueError(f"{file} and {other} have the same name; rename one")
        if len(transcripts) != 1:
            cause = f"{path} has {len(transcripts)} lines for {file.stem}"
            raise ValueError(f"{cause}, but needs one, with the name first and then the transcript")
    return [found[file][0] for file in audio]


def key(name: str) -> str:
    return unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1].strip()).casefold()


def read_lines(lines: list[str], named: Mapping[str, Path]) -> Iterator[tuple[Path, str]]:
    """A line is a table's row if a recording's name comes before one of the delimiters."""
    tables = {d: [read_row(lines, n, n + 1, d)[0] for n in range(len(lines))] for d in "\t,;|"}
    columns = {d: transcript_columns(table, d) for d, table in tables.items()}
    end = 0
    while end < len(lines):
        n, end = end, end + 1
        if fits := [d for d, rows in tables.items() if rows[n][1:] and key(rows[n][0]) in named]:
            cells, end = read_row(lines, n, len(lines), fits[0])
            if end > n + 1 and ('"' not in lines[end - 1] or LATER_ROW.search(" ".join(cells))):
                raise csv.Error(f"a quote in line {n + 1} runs on into other lines; close it")
            column, *others = [i for i, cell in enumerate(cells) if i and cell] or [1]
            if others or (cells[2:] and column not in columns[fits[0]]):
                raise csv.Error(
                    f"line {n + 1} has more than two columns for {cells[0]}; "
                    "keep the name and the transcript, and put the transcript in double quotes"
                )
            name, transcript = cells[0], cells[column]
        elif sphinx := SPHINX.fullmatch(lines[n]):
            transcript, name = sphinx.groups()
        else:
            name, transcript, *_ = *lines[n].split(maxsplit=1), "", ""
        if key(name) in named:
            yield named[key(name)], transcript


def read_row(lines: list[str], start: int, stop: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row at line `start`, less empty ones before them, and where it ends."""
    source = (lines[n].lstrip(f" {delimiter}") + "\n" for n in range(start, stop))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)], start + reader.line_num


def transcript_columns(table: list[list[str]], delimiter: str) -> Sequence[int]:
    """Where the only filled cell of a wide row is a transcript, and not, say, a speaker."""
    wide = [row for row in table if len(row) > 2]
    if headed := [i for row in wide for i in range(1, len(row)) if HEADING.fullmatch(row[i])]:
        return headed
    # Several tabs only line the transcripts up, unless a row shows that there is a third column.
    is_lined_up = delimiter == "\t" and not any(row[1] or sum(map(bool, row)) > 2 for row in wide)
    return range(1, max(map(len, wide), default=2)) if is_lined_up else [1]

"""`ctc-op align`. Whatever can be refused is, before the model runs."""

from __future__ import annotations

import argparse
import itertools
import sys

from ctc_op._cli.inputs import InputError, read_audio, read_text
from ctc_op._cli.outputs import check_outputs, check_target, save, say
from ctc_op.alignment import align_text
from ctc_op.text.cues import visible
from ctc_op.text.sentences import line_breaks
from ctc_op.text.subtitles import clock
from ctc_op.text.transcript import TextAlignment


def run(args: argparse.Namespace) -> None:
    inputs = [args.audio, args.text]
    check_outputs(args.output, inputs)
    if args.picture:
        from ctc_op._cli import picture

        picture.check_format(args.picture)
        check_target(args.picture, inputs)
    text = read_text(args.text, args.encoding)
    if not any(map(str.isalnum, text)):
        raise InputError(f"{args.text} has no words")
    samples = read_audio(args.audio)

    from ctc_op._cli.model import Recogniser  # PyTorch takes seconds to import.

    model = Recogniser(args.model, args.device)
    logits = model.logits(samples)
    found = align_text(
        logits,
        text,
        model.vocabulary,
        blank=model.blank,
        separator=model.separator,
        frame_seconds=model.frame_seconds,
        encode=model.encode,
    )
    if all(word.start is None for word in found.words):
        raise InputError(f"no word of {args.text} is heard in {args.audio}")
    save(found, args.output)
    if args.picture:
        try:
            picture.save(args.picture, found, logits, model)
        except ValueError as error:  # such as a text of numbers, which has no labels
            say(f"No picture: {error}")
        else:
            say(f"Saved {args.picture}")
    if not args.output:
        _print_words(found)
        sys.stdout.flush()  # so that the summary comes last
    _say_what_differs(found)


def _print_words(found: TextAlignment) -> None:
    print(f"{'start':>8} {'end':>8}  confidence  word")
    for word in found.words:
        numbers = f"{'-':>8} {'-':>8}  {'-':>10}"
        if word.start is not None:
            numbers = f"{word.start:8.2f} {word.end:8.2f}  {word.confidence:10.2f}"
        print(f"{numbers}  {visible(word.text)}")


def _say_what_differs(found: TextAlignment) -> None:
    unspoken = set(found.unspoken)
    words = [word for word in found.words if word.start is not None or word in unspoken]
    spoken = len(words) - len(unspoken)
    say(f"{spoken} of {len(words)} words were spoken." if unspoken else "No word was unspoken.")
    for is_unspoken, group in itertools.groupby(words, unspoken.__contains__):
        if is_unspoken:
            run = list(group)
            line = 1 + line_breaks(found.text[: run[0].offset])
            passage = visible(found.text[run[0].offset : run[-1].offset + len(run[-1].text)])
            if len(passage) > 100:
                passage = f"{passage[:60]} ... {passage[-35:]}"
            say(f"  unspoken, from line {line}: {passage}")
    seconds = sum(end - start for start, end in found.untranscribed)
    say(
        f"The text leaves out {seconds:.1f} s of speech."
        if seconds
        else "No speech is untranscribed."
    )
    for start, end in found.untranscribed:
        say(f"  untranscribed: {clock(start)} to {clock(end)}")

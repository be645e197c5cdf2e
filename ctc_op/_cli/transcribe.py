"""`ctc-op transcribe`. Whatever can be refused is, before the model runs."""

from __future__ import annotations

import argparse

from ctc_op._cli.inputs import read_audio
from ctc_op._cli.outputs import check_outputs, save, say
from ctc_op.decoding import BeamDecoder, LanguageModel


def run(args: argparse.Namespace) -> None:
    check_outputs(args.output, [args.audio, *([args.lm] if args.lm else [])])
    samples = read_audio(args.audio)
    language_model = LanguageModel(args.lm) if args.lm else None

    from ctc_op._cli.model import Recogniser

    model = Recogniser(args.model, args.device)
    decoder = BeamDecoder(
        model.vocabulary,
        language_model,
        blank=model.blank,
        separator=model.separator,
        hotwords=args.hotword,
    )
    logits = model.logits(samples)
    found = decoder.decode(logits)[0].timed(model.frame_seconds)
    save(found, args.output)
    if not args.output:
        print(found.text)
    if not found.words:
        say(f"No speech was heard in {args.audio}.")

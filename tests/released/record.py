"""Records what a release promises: its headers, its public signatures and its stored files.

    python -m tests.released.record FOLDER

Run it on the release itself. Each folder here is named after its commit.
"""

import importlib
import inspect
import json
import os
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np

# The modules that the manual shows. Whatever else can be imported may move.
PARTS = ["graph", "installation", "jax", "paddle", "plot", "pyctcdecode", "reference", "speech"]
PARTS += ["torch", "transformers", "warpctc"]
MODULES = ["ctc_op", *(f"ctc_op.{part}" for part in PARTS)]

TOKENS = ["<pad>", *"|ACEHTU"]
THE_CUT = 12.0 * np.eye(8)[[0, 6, 5, 4, 1, 3, 7, 7, 6, 0]]
THE_CUT[6:8, 2] = 11.5  # CAT is close.

# Under this, an object names its files by relative paths, so its pickle opens in any checkout.
relative_paths = mock.patch("os.path.abspath", os.fspath)


def parameters_of(function):
    """[name, kind, default] for each parameter."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def describe(value):
    """The parameters of a function, or of a class's constructor and of each public method."""
    if not inspect.isclass(value):
        return {"": parameters_of(value)} if callable(value) else {}
    ours = [base for base in value.__mro__ if base.__module__.startswith("ctc_op")]
    names = {name for base in ours for name in vars(base)}
    members = {name: getattr(value, name) for name in sorted(names)}
    return {
        name: parameters_of(member) if inspect.isfunction(member) else None
        for name, member in members.items()
        if not name.startswith("_") or name in ("__init__", "__new__", "__call__")
    }


def signatures():
    modules = [importlib.import_module(name) for name in MODULES]
    return {
        f"{module.__name__}:{name}": describe(getattr(module, name))
        for module in modules
        for name in module.__all__
    }


def write_unigram_model(path, scores):
    rows = "".join(f"{score} {word}\n" for word, score in scores.items())
    Path(path).write_text(f"\\data\\\nngram 1={len(scores)}\n\n\\1-grams:\n{rows}\n\\end\\\n")


def decoders():
    import ctc_op
    from ctc_op.pyctcdecode import build_ctcdecoder

    shutil.copy(Path(__file__).parent / "892438c" / "tiny.arpa", ".")
    special = {"<unk>": -4, "<s>": -99, "</s>": -1}
    write_unigram_model("letters.arpa", special | dict.fromkeys("|ACEHT", -1) | {"U": -2})
    model = ctc_op.LanguageModel("tiny.arpa")
    decoder = ctc_op.BeamDecoder(TOKENS, model, lm_weight=0.9, beam_width=7)
    pieces = {"▁T": 0, "HE": 1, "▁C": 2, "AT": 3, "UT": 5}
    return {
        "model": model,
        "decoder": decoder,
        "hypotheses": decoder.decode(THE_CUT, n_best=2),
        "default_weights": ctc_op.BeamDecoder(TOKENS, model),
        "subwords": ctc_op.BeamDecoder(pieces, blank=-1, separator="▁", hotwords={"cat": 3}),
        "letter_model": ctc_op.BeamDecoder(TOKENS, "letters.arpa"),
        "lexicon": ctc_op.BeamDecoder(TOKENS, lexicon=["the", "cat"]),
        "closed": ctc_op.BeamDecoder(TOKENS, model, unknown_word_penalty=np.inf),
        "pattern": ctc_op.BeamDecoder(TOKENS, pattern="THE C[AE]T"),
        "drop_in": build_ctcdecoder(TOKENS, "tiny.arpa", alpha=0.6, beta=1.0),
    }


def alignments():
    import ctc_op

    scores = np.log(np.array([[1, 8, 1], [8, 1, 1], [1, 1, 8], [1, 2, 7]]) / 10)
    untouched, read = (ctc_op.forced_align(scores, [1, 2]) for _ in range(2))
    assert read.spans
    alignment = ctc_op.forced_align(THE_CUT, [6, 5, 4, 1, 3, 7, 6])
    text = ctc_op.align_text(THE_CUT, "The cut.\nNobody said this.", TOKENS, frame_seconds=0.5)
    assert text.lines
    return {
        "alignments": [untouched, read],
        "words": (alignment, alignment.spans, alignment.words(TOKENS)),
        "text": text,
        "lines": text.lines,
        "graph": ctc_op.LabelGraph.from_slots([..., 6, [(5, 4), ()], {(3,): 0.5}]),
        "vocabulary": ctc_op.Vocabulary(TOKENS),
    }


def recogniser():
    """One that names the folder `model`, which a test fills."""
    from ctc_op.speech import Recogniser
    from tests.wav2vec2 import save_small_model

    save_small_model(Path("model"))
    Recogniser("model", "cpu")  # so that Transformers imports what it needs before the patch
    with relative_paths:
        made = Recogniser("model", "cpu")
    shutil.rmtree("model")
    return made


def main(folder):
    import torch

    import ctc_op
    import ctc_op.paddle
    from ctc_op.torch import CTCLoss, WarpCTCLoss

    rows = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in signatures().items()]
    folder.mkdir()
    os.chdir(folder)
    Path("signatures.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    shutil.copytree(ctc_op.include_dir(), "include", ignore=shutil.ignore_patterns("private"))
    losses = CTCLoss(2, "sum", True, from_logits=True, batch_first=True), WarpCTCLoss(2, True)
    torch.save(torch.nn.ModuleList(losses), "torch_losses.pt")

    with relative_paths:
        objects = decoders() | alignments()
    objects["recogniser"] = recogniser()
    objects["paddle_loss"] = ctc_op.paddle.CTCLoss(2, "sum")
    for name, value in objects.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    objects["drop_in"].save_to_dir("drop_in")
    objects["text"].save("text.json")
    objects["text"].save("text.jsonl")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Records what a release promises: its public signatures, and pickles of its objects.

    python -m tests.released.record FOLDER

Run it on the release itself, with tiny.arpa in FOLDER. Each folder here is named after its commit.
"""

import importlib
import inspect
import json
import pickle
import sys
from pathlib import Path

import numpy as np

MODULES = ["", ".alignment", ".functional", ".graph", ".jax", ".op", ".paddle", ".plot"]
MODULES += [".reference", ".torch", ".transformers", ".warpctc", ".decoding", ".pyctcdecode"]

TOKENS = ["<pad>", *"|ACEHTU"]
THE_CUT = 12.0 * np.eye(8)[[0, 6, 5, 4, 1, 3, 7, 7, 6, 0]]
THE_CUT[6:8, 2] = 11.5  # CAT is close.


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
    modules = [importlib.import_module(f"ctc_op{name}") for name in MODULES]
    return {
        f"{module.__name__}:{name}": describe(getattr(module, name))
        for module in modules
        for name in module.__all__
    }


def text_objects(folder):
    import ctc_op
    from ctc_op.pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder

    model = ctc_op.LanguageModel(folder / "tiny.arpa")
    model._source = model._source._replace(path="tiny.arpa")  # to open in any checkout
    decoder = ctc_op.BeamDecoder(TOKENS, model, lm_weight=0.9, beam_width=7)
    drop_in = build_ctcdecoder(TOKENS, folder / "tiny.arpa", alpha=0.6, beta=1.0)
    drop_in = BeamSearchDecoderCTC(drop_in._labels, False, model, drop_in._weights)
    pieces = {"▁T": 0, "HE": 1, "▁C": 2, "AT": 3, "UT": 5}
    alignment = ctc_op.forced_align(THE_CUT, [6, 5, 4, 1, 3, 7, 6])
    text = "The cut.\nNobody said this."
    return {
        "model": model,
        "decoder": decoder,
        "subwords": ctc_op.BeamDecoder(pieces, blank=-1, separator="▁", hotwords={"cat": 3}),
        "drop_in": drop_in,
        "hypotheses": decoder.decode(THE_CUT, n_best=2),
        "words": (alignment, alignment.spans, alignment.words(TOKENS)),
        "text": ctc_op.align_text(THE_CUT, text, TOKENS, frame_seconds=0.5),
    }


def main(folder):
    import torch

    import ctc_op
    from ctc_op.torch import CTCLoss, WarpCTCLoss

    rows = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    scores = np.log(np.array([[1, 8, 1], [8, 1, 1], [1, 1, 8], [1, 2, 7]]) / 10)
    untouched, read = (ctc_op.forced_align(scores, [1, 2]) for _ in range(2))
    assert read.spans
    (folder / "alignments.pickle").write_bytes(pickle.dumps([untouched, read]))
    losses = CTCLoss(2, "sum", True, from_logits=True, batch_first=True), WarpCTCLoss(2, True)
    torch.save(torch.nn.ModuleList(losses), folder / "torch_losses.pt")
    from ctc_op.paddle import CTCLoss

    (folder / "paddle_loss.pickle").write_bytes(pickle.dumps(CTCLoss(2, "sum")))
    objects = text_objects(folder)
    for name, value in objects.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    objects["text"].save(folder / "text.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

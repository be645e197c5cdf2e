"""The largest float32 gradient error against the float64 reference, as utterances get longer."""

from __future__ import annotations

import numpy as np

from benchmarks import common, contenders
from ctc_op.reference import ctc_ref


def main() -> None:
    libraries = {"ctc-op": contenders.through_numpy, **contenders.PEERS}
    print(common.describe_machine(*contenders.DISTRIBUTIONS))
    print("One utterance, 29 classes, a label for every five frames.")
    common.print_header("Logits", "T", *libraries)
    for scale, kind in [(1, "normal"), (10, "times 10")]:
        for frames in (50, 500, 5000):
            inputs = common.make_inputs(common.Shape(frames, frames // 5, 29, 1))
            inputs = inputs._replace(logits=inputs.logits * scale)
            _, truth = ctc_ref(*inputs, length_unit="frames")
            errors = (np.abs(prepare(inputs).answer()[1] - truth) for prepare in libraries.values())
            common.print_row([kind, frames, *(f"{error.max():.1e}" for error in errors)])


if __name__ == "__main__":
    main()

"""A training loop in the shape of ngraph's Deep Speech example, ported. See docs/graph.md."""

from contextlib import closing

import numpy as np

import ctc_op
import ctc_op.graph as ng
import ctc_op.transformers as ngt
from ctc_op.warpctc import CTC

REC, N = ng.make_axis(30, name="REC"), ng.make_axis(4, name="N")
bands, characters = ng.make_axis(40), ng.make_axis(6, name="characters")
audio = ng.placeholder([bands, REC, N])
char_map = ng.placeholder([N, ng.make_axis(3)], dtype="int32")
audio_length, char_map_length = (ng.placeholder([ng.make_axis(1), N], "int32") for _ in range(2))

weights = ng.variable([characters, bands])
output = ng.dot(weights, audio)
loss = ctc_op.ctc(output, *map(ng.flatten, [char_map, audio_length, char_map_length]))
update = ng.assign(weights, weights - 0.01 * ng.deriv(ng.sum(loss, out_axes=()), weights))
training = ng.computation([loss, output, update], "all")

rng = np.random.default_rng(0)
sample = {
    audio: rng.standard_normal(audio.axes.lengths),
    char_map: rng.integers(1, 6, (output.axes.batch_axis().length, 3)),
    audio_length: [100] * 4,
    char_map_length: [3] * 4,
}
with closing(ngt.make_transformer_factory("cpu")()) as transformer:
    train = transformer.add_computation(training)
    history = [train(feed_dict=sample) for _ in range(30)]
print(f"The loss went from {history[0][0].sum():.3f} to {history[-1][0].sum():.3f}.")

# A program that called warp-ctc's binding itself gets the same costs.
last_costs, last_output, _ = history[-1]
acts, costs = last_output.transpose(1, 2, 0).copy(), np.zeros(4, np.float32)
CTC(on_device="cpu").bind_to_cpu(acts, sample[char_map].ravel(), [30] * 4, [3] * 4, None, costs)
print(f"The binding differs from the op by {np.abs(costs - last_costs).max()}.")

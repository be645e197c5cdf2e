// A call with optax's arguments, in the structs of ctc_op.h.
#pragma once

#include "../common/batch.h"
#include "../include/private/xla.h"

namespace ctc_op {

// The caller adds the labels and the lengths, as int32 unless it says otherwise.
inline ctc_op_batch dense_batch(const ctc_op_padded_call& call) {
  ctc_op_batch batch{};
  batch.struct_size = sizeof batch;
  batch.scores = call.logits;
  batch.dtype = call.dtype;
  batch.frames = call.frames;
  batch.utterances = call.utterances;
  batch.classes = call.classes;
  batch.frame_stride = call.classes * element_bytes(call.dtype);
  batch.utterance_stride = call.frames * batch.frame_stride;
  batch.blank = call.blank;
  batch.delay_penalty = call.delay_penalty;
  batch.label_capacity = call.label_capacity;
  batch.padded = true;
  return batch;
}

inline ctc_op_loss_results dense_results(const ctc_op_padded_call& call,
                                         const ctc_op_batch& batch) {
  ctc_op_loss_results results{};
  results.struct_size = sizeof results;
  results.costs = call.costs;
  results.weights = call.weights;
  results.gradients = call.derivative;
  results.frame_stride = batch.frame_stride;
  results.utterance_stride = batch.utterance_stride;
  return results;
}

}  // namespace ctc_op

// Checks every utterance's lengths and gives it its part of the workspace.
#pragma once

#include "warp.cuh"

namespace ctc_op::cuda {

// Occupancy is summed by class if there are no more classes than labels, and otherwise under the
// first position at which each class occurs. Either is a slot.
CTC_OP_DEVICE bool slots_are_classes(const Call& call, int labels) {
  return call.batch.classes <= labels;
}

CTC_OP_DEVICE int slots_for(const Call& call, int labels) {
  return slots_are_classes(call, labels) ? static_cast<int>(call.batch.classes) : labels;
}

CTC_OP_DEVICE Utterance utterance_of(const Call& call, int64_t n, const Record& record) {
  return {n,
          record.frames,
          record.labels,
          {call.batch.labels, call.batch.label_type},
          record.first_label};
}

// Hands out neighbouring stretches of an array, to a warp's lanes at a time.
class Allotter {
 public:
  CTC_OP_DEVICE int64_t take(long long count) {
    long long end = count;
    for (int distance = 1; distance < lanes; distance *= 2) {
      const long long below = __shfl_up_sync(all_lanes, end, distance);
      if (lane() >= distance) end += below;
    }
    end += used_;
    used_ = __shfl_sync(all_lanes, end, lanes - 1);
    return end - count;
  }

 private:
  long long used_ = 0;
};

// One warp calls this.
CTC_OP_DEVICE void start_records(const Call& call) {
  const ctc_op_batch& batch = call.batch;
  Allotter all_labels, all_pairs, all_slots;
  for (int64_t n = lane(); n - lane() < batch.utterances; n += lanes) {
    const bool exists = n < batch.utterances;
    const int64_t frames = exists ? frame_count(batch, n) : 0;
    int64_t labels = exists ? label_count(batch, n) : 0;
    // After a bad count nobody knows where concatenated labels start, so it uses them all up.
    if (!is_within(labels, batch.label_capacity)) labels = batch.label_capacity + 1;

    Record record{};
    record.first_label = all_labels.take(batch.padded ? batch.label_capacity : labels);
    const int64_t room = batch.label_capacity - (batch.padded ? 0 : record.first_label);
    if (is_within(frames, batch.frames) && labels <= room && labels <= CTC_OP_MAX_LABELS) {
      record.frames = static_cast<int32_t>(frames);
      record.labels = static_cast<int32_t>(labels);
      record.segments = ceil_div(chunks_for(record.frames), call.segment_chunks);
      record.outcome = labels <= frames ? CTC_OP_COMPUTED : CTC_OP_TOO_SHORT;
    } else {
      record.outcome = CTC_OP_REFUSED;
    }
    const bool has_lattice = record.outcome == CTC_OP_COMPUTED;
    record.first_pair = all_pairs.take(has_lattice ? tiles_for(record.labels) * lanes : 0);
    record.first_slot = all_slots.take(has_lattice ? slots_for(call, record.labels) : 0);
    if (!exists) continue;
    call.records[n] = record;
    call.progress[n] = {};
  }
}

}  // namespace ctc_op::cuda

// One half of an utterance's lattice, and its part of the workspace.
//
// Side 0 runs from the first frame to the middle. Side 1 runs from the last frame to the middle
// with the labels reversed, which is the same problem, so both sides share all their code.
#pragma once

#include "formats.cuh"
#include "records.cuh"
#include "recursion.cuh"

namespace ctc_op::cuda {

CTC_OP_DEVICE int middle_of(int frames) { return frames / 2; }

// The summed occupancies of an utterance's labels: [frames, slots].
template <class Mass>
CTC_OP_DEVICE Span<Mass> sums_of(const Call& call, const Record& record) {
  return call.sums.as<Mass>().part(record.first_slot * call.batch.frames,
                                   int64_t{slots_for(call, record.labels)} * record.frames);
}

struct Half {
  CTC_OP_DEVICE Half(const Call& of_call, const Record& of_record, int of_side)
      : call(of_call), record(of_record), side(of_side) {}

  const Call& call;
  const Record& record;
  const int side;

  static CTC_OP_DEVICE int64_t n() { return blockIdx.x * blockDim.y / 2; }
  CTC_OP_DEVICE Progress& progress() const { return call.progress[n()]; }
  CTC_OP_DEVICE Half other() const { return {call, record, 1 - side}; }

  CTC_OP_DEVICE int tiles() const { return tiles_for(record.labels); }
  CTC_OP_DEVICE int pairs() const { return tiles() * lanes; }
  CTC_OP_DEVICE int chunks() const { return chunks_for(record.frames); }
  CTC_OP_DEVICE int segments() const { return record.segments; }
  CTC_OP_DEVICE int first_chunk(int segment) const { return segment * call.segment_chunks; }
  CTC_OP_DEVICE int chunks_in(int segment) const {
    return min(call.segment_chunks, chunks() - first_chunk(segment));
  }

  // Both sides take the same whole number of chunks, so each starts with some idle steps. Those
  // emit only the blank, which leaves the starting state as it is.
  CTC_OP_DEVICE int idle_steps() const {
    const int middle = middle_of(record.frames);
    return chunks() * chunk_steps - (side ? record.frames - middle : middle);
  }

  // The frame of a step that is not idle, and how it changes from one to the next.
  CTC_OP_DEVICE int frame_at(int step) const {
    return (side ? record.frames - 1 : 0) + direction() * (step - idle_steps());
  }
  CTC_OP_DEVICE int direction() const { return 1 - 2 * side; }

  // The factor is that of the later of the two frames that the step joins.
  template <class Real>
  CTC_OP_DEVICE Delay<Real> delay_at(int step) const {
    const double penalty = call.batch.delay_penalty;
    const int64_t lateness = frame_at(step) + side - cheapest_frame(penalty, record.frames);
    const Scaled<double> wide = scaled_exp(-penalty * static_cast<double>(lateness), 0.0);
    const Scaled<Real> factor{static_cast<Real>(wide.mantissa), static_cast<Real>(wide.exponent)};
    return {select(side, Scaled<Real>::one(), factor), select(side, factor, Scaled<Real>::one())};
  }

  CTC_OP_DEVICE int position_of(int pair) const { return side ? record.labels - 1 - pair : pair; }

  // Pairs past the last label emit the blank. Nothing reads them, since paths only move upwards.
  CTC_OP_DEVICE int class_of(int pair) const {
    const Utterance utterance = utterance_of(call, n(), record);
    return static_cast<int>(pair < record.labels ? utterance.label(position_of(pair))
                                                 : blank_of(call.batch));
  }

  CTC_OP_DEVICE bool repeats(int pair) const {
    return pair > 0 && class_of(pair) == class_of(pair - 1);
  }

  CTC_OP_DEVICE Span<RowSummary> rows() const {
    return call.rows.part(n() * call.batch.frames, record.frames);
  }
  CTC_OP_DEVICE Span<int32_t> slots() const {
    return call.slots.part(record.first_pair, record.labels);
  }

  template <class T>
  CTC_OP_DEVICE Span<T> edge() const {
    const int steps = chunks_for(static_cast<int>(call.batch.frames)) * chunk_steps;
    return call.edges.part((2 * n() + side) * steps, steps).as<T>();
  }

  // Alpha after a segment.
  template <class Real>
  CTC_OP_DEVICE Span<Pair<Scaled<Real>>> checkpoint(int segment) const {
    const Span<Pair<Cell>> all = own(call.alphas.as<Pair<Cell>>(), call.checkpoints);
    return all.part(int64_t{segment} * pairs(), pairs()).as<Pair<Scaled<Real>>>();
  }

  // [a segment's steps, pairs]. With no gradient to compute there is one row, which nothing reads.
  template <class Mass>
  CTC_OP_DEVICE Span<Pair<Mass>> shares() const {
    return own(call.shares.as<Pair<Mass>>(),
               call.results.gradients ? call.segment_chunks * chunk_steps : 1);
  }

  template <class Mass>
  CTC_OP_DEVICE Span<Pair<Mass>> occupancy() const {
    return own(call.occupancy.as<Pair<Mass>>(), 1);
  }

 private:
  // This half's part of an array that has `depth` elements for each pair and side.
  template <class T>
  CTC_OP_DEVICE Span<T> own(Span<T> all, int64_t depth) const {
    return all.part((2 * record.first_pair + side * pairs()) * depth, pairs() * depth);
  }
};

}  // namespace ctc_op::cuda

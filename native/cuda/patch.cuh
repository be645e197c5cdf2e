// The last kernel: a warp subtracts one frame's occupancies from the softmax in its gradient.
// One more block adds up the costs, which saves a launch.
#pragma once

#include "half.cuh"

namespace ctc_op::cuda {

// One warp calls this, so the order of the sum is fixed.
template <class Real>
CTC_OP_DEVICE void reduce_costs(const ctc_op_batch& batch, const ctc_op_loss_results& results) {
  double total = empty_total(batch, results);
  for (int64_t n = lane(); n < batch.utterances; n += lanes)
    total += term_of<Real>(batch, results, n);
  total = across_warp(total, Add{});
  if (lane() == 0) *static_cast<Real*>(results.total) = static_cast<Real>(total);
}

template <class Format>
CTC_OP_DEVICE void patch_rows(const Call& call) {
  using Real = typename Format::Real;
  using Mass = typename Format::Mass;
  if (blockIdx.x == 0) {
    if (call.results.total && threadIdx.y == 0) reduce_costs<Real>(call.batch, call.results);
    return;
  }
  const Place at(call, blockIdx.x - 1);
  if (at.t >= call.batch.frames) return;
  const Record& record = call.records[at.n];
  const Progress& progress = call.progress[at.n];
  const Row<Format> row(call, at.n, at.t);

  // A NaN shows in the gradient too, which is where loss scalers look for it.
  if (progress.outcome == CTC_OP_REFUSED) return row.fill(Real{NAN});
  if (at.t >= record.frames) return;
  if (progress.outcome) return row.fill(progress.outcome == CTC_OP_NOT_A_NUMBER ? Real{NAN} : 0);

  const RowSummary summary = call.rows[at.n * call.batch.frames + at.t];
  const auto whole = static_cast<Mass>(progress.whole[at.t >= middle_of(record.frames)]);
  const Real scale = call.batch.log_probabilities ? 0 : 1 / static_cast<Real>(summary.total);
  const Real weight = weight_of<Real>(call.batch, call.results, at.n);
  // The softmax is computed again, so that a half-precision entry is rounded only once.
  const auto patch = [&](int64_t c, Mass mass) {
    const Real term = softmax_term(row.score(static_cast<int>(c)), static_cast<Real>(summary.peak));
    const Real occupancy = static_cast<Real>(mass) / static_cast<Real>(whole);
    row.write(static_cast<int>(c), fma(term, scale, -occupancy) * weight);
  };

  const Utterance utterance = utterance_of(call, at.n, record);
  const int slots = slots_for(call, record.labels);
  const Span<Mass> sums = sums_of<Mass>(call, record).part(int64_t{at.t} * slots, slots);
  Mass of_labels = 0;
  for (int slot = lane(); slot < slots; slot += lanes) {
    const Mass mass = sums[slot];
    of_labels += mass;
    if (mass) patch(slots_are_classes(call, record.labels) ? slot : utterance.label(slot), mass);
  }
  // No mass is ever lost, so the blanks have exactly what the labels do not.
  const Mass of_blanks = whole - across_warp(of_labels, Add{});
  if (lane() == 0 && of_blanks) patch(blank_of(call.batch), of_blanks);
}

}  // namespace ctc_op::cuda

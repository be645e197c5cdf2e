// The second kernel: takes each utterance from its labels to its cost and occupancies. A block has
// one or both halves of a lattice, each a row of its threads.
//
// It runs in floats, then again in doubles for any utterance that floats may have got wrong.
#pragma once

#include "backward.cuh"
#include "forward.cuh"
#include "middle.cuh"

namespace ctc_op::cuda {

// The block's shared memory.
template <class Mass, class Real>
struct LatticeRoom {
  Record record;
  Findings findings;
  Scaled<double> totals[2];
  ForwardRoom<Real> forward[2];
  Mail<Mass> backward[2];
};

// Every block has a warp 0 and a warp 1, which take the jobs that need only one.
CTC_OP_DEVICE int warp_in_block() {
  return static_cast<int>((threadIdx.y * blockDim.x + threadIdx.x) / lanes);
}

// One warp calls this.
CTC_OP_DEVICE void examine_labels(const Half& half, Findings& findings) {
  const Utterance utterance = utterance_of(half.call, half.n(), half.record);
  bool is_bad = false;
  int repeats = 0;
  for (int i = lane(); i < utterance.labels; i += lanes) {
    is_bad |= !is_label(half.call.batch, utterance.label(i));
    repeats += i > 0 && utterance.label(i) == utterance.label(i - 1);
  }
  is_bad = __any_sync(all_lanes, is_bad);
  repeats = across_warp(repeats, Add{});
  if (lane() > 0) return;
  findings.has_bad_label = is_bad;
  findings.is_too_short = utterance.frames < utterance.labels + repeats;
}

// One warp calls this, so the order of the sums is fixed.
template <class Real>
CTC_OP_DEVICE void examine_rows(const Half& half, Findings& findings) {
  const Span<RowSummary> rows = half.rows();
  bool is_poisoned = false, is_masked = false;
  Scaled<double> product = Scaled<double>::one();
  double origins = 0;
#pragma unroll 4
  for (int t = lane(); t < half.record.frames; t += lanes) {
    const RowSummary row = rows[t];
    is_poisoned |= row.peak == double{INFINITY};
    is_masked |= row.peak <= mask_level;
    product = normalised(product * Scaled<double>{row.total, 0});
    origins += origin_of<Real>(half.call, row.peak);
  }
  const double offset =
      across_warp(half.call.batch.log_probabilities ? origins : -log_of(product), Add{});
  is_poisoned = __any_sync(all_lanes, is_poisoned);
  is_masked = __any_sync(all_lanes, is_masked);
  if (lane() > 0) return;
  findings.is_poisoned = is_poisoned;
  findings.has_masked_frame = is_masked;
  findings.offset = offset;
}

// Whether more than most_repeated_frames are the same as the frame before. A row of equal logits
// does not count, since its emissions are exact. One warp calls this.
template <class Format>
CTC_OP_DEVICE bool repeats_too_often(const Half& half) {
  if (half.record.frames <= most_repeated_frames) return false;
  const Span<RowSummary> rows = half.rows();
  int repeated = 0;
  for (int t = 1 + lane(); t < half.record.frames; t += lanes) {
    const Row<Format> row(half.call, half.n(), t), before(half.call, half.n(), t - 1);
    bool is_same = rows[t].total == rows[t - 1].total && rows[t].total != row.classes;
    for (int c = 0; is_same && c < row.classes; ++c) is_same = row.score(c) == before.score(c);
    repeated += is_same;
  }
  return across_warp(repeated, Add{}) > most_repeated_frames;
}

// Gives each label its slot, and clears the sums. The search for a class's first position is
// quadratic, but runs only with fewer labels than classes or frames: less work than the scores are.
template <class Mass>
CTC_OP_DEVICE void prepare_slots(const Half& half) {
  const Utterance utterance = utterance_of(half.call, half.n(), half.record);
  const int threads = static_cast<int>(2 * blockDim.x);
  const int thread = static_cast<int>(half.side * blockDim.x + threadIdx.x);
  const Span<Mass> sums = sums_of<Mass>(half.call, half.record);
  for (int64_t i = thread; i < sums.size; i += threads) sums[i] = 0;

  for (int i = thread; i < utterance.labels; i += threads) {
    const int64_t label = utterance.label(i);
    int slot = static_cast<int>(label);
    if (!slots_are_classes(half.call, half.record.labels)) {
#pragma unroll 4
      for (int earlier = i; earlier >= 0; --earlier) {
        if (utterance.label(earlier) == label) slot = earlier;
      }
    }
    half.slots()[i] = slot;
  }
}

// The log of the sum of paths, or NaN if Real may have got it wrong. Sets the middle's occupancy.
template <class Mass, class Real>
CTC_OP_DEVICE double meet(const Half& half, LatticeRoom<Mass, Real>& room) {
  if (const int side = warp_in_block(); side < 2) {
    const Scaled<double> total = all_paths<Real>({half.call, half.record, side});
    if (lane() == 0) room.totals[side] = total;
  }
  __syncthreads();
  const double log_paths = log_of(room.totals[0]);
  if (!is_sound<Real>(log_paths, half.record.frames)) return double{NAN};
  if (half.call.results.gradients) start_occupancy<Mass, Real>(half, room.totals[half.side]);
  __syncthreads();
  return log_paths;
}

// Goes in to the middle and, for a gradient, out again. Returns what meet() did. Only the innermost
// segment's shares are at hand by then, so the others are advanced through a second time.
template <class Format, class Real>
CTC_OP_DEVICE double traverse(const Half& half, LatticeRoom<typename Format::Mass, Real>& room) {
  const bool wants_gradient = half.call.results.gradients;
  const int innermost = half.segments() - 1;
  double log_paths = 0;
  const bool resumes = half.call.stage == Stage::outwards;
  for (int leg = resumes ? innermost : 0; leg <= 2 * innermost; ++leg) {
    const int segment = min(leg, 2 * innermost - leg);
    if (!resumes || leg > innermost)
      advance<Format>(half, segment, wants_gradient && leg >= innermost, room.forward[half.side]);
    if (leg == innermost) {
      if (half.call.stage == Stage::inwards) break;
      log_paths = meet(half, room);
      if (!wants_gradient || log_paths != log_paths) break;
    }
    if (leg >= innermost) retreat(half, segment, room.backward[half.side]);
  }
  return log_paths;
}

CTC_OP_DEVICE int32_t outcome_so_far(const Record& record, const Findings& findings) {
  if (record.outcome == CTC_OP_REFUSED || findings.has_bad_label) return CTC_OP_REFUSED;
  if (findings.is_poisoned) return CTC_OP_NOT_A_NUMBER;
  if (findings.is_too_short) return CTC_OP_TOO_SHORT;
  return findings.has_masked_frame ? CTC_OP_MASKED : CTC_OP_COMPUTED;
}

// The whole block calls this.
template <class Format, class Real>
CTC_OP_DEVICE void prepare(const Half& half, Findings& findings) {
  if (warp_in_block() == 0) {
    examine_labels(half, findings);
    const bool gives_up = !is_wide<Real> && repeats_too_often<Format>(half);
    if (lane() == 0) findings.repeats_too_often = gives_up;
  }
  if (warp_in_block() == 1) examine_rows<Real>(half, findings);
  if (half.call.results.gradients && half.record.outcome == CTC_OP_COMPUTED)
    prepare_slots<typename Format::Mass>(half);
  __syncthreads();
}

template <class Format, class Real>
CTC_OP_DEVICE void solve_lattice(const Call& call, LatticeRoom<typename Format::Mass, Real>& room) {
  const bool is_leader = threadIdx.x == 0 && threadIdx.y == 0;
  const bool is_second_try = is_wide<Real> && !is_wide<typename Format::Real>;
  if (is_second_try && !call.progress[Half::n()].needs_doubles) return;
  if (is_leader) {
    room.record = call.records[Half::n()];
    if (call.stage == Stage::outwards) room.findings = call.progress[Half::n()].findings;
  }
  __syncthreads();
  const Record& record = room.record;
  const Findings& findings = room.findings;

  const Half half(call, record, static_cast<int>((blockIdx.x * blockDim.y + threadIdx.y) % 2));
  if (call.stage != Stage::outwards) prepare<Format, Real>(half, room.findings);
  int32_t outcome = outcome_so_far(record, findings);
  double log_paths = 0;
  if (outcome == CTC_OP_COMPUTED && record.frames > 0) {
    log_paths = findings.repeats_too_often ? double{NAN} : traverse<Format>(half, room);
  }
  if (!is_leader || half.side) return;
  if (call.stage == Stage::inwards) return void(half.progress().findings = findings);
  if (log_paths != log_paths) {
    if (!is_wide<Real>) return void(half.progress().needs_doubles = true);
    outcome = CTC_OP_MASKED;
  }
  using Cost = typename Format::Real;
  const bool is_free =
      call.results.zero_infinity || (call.too_short_is_free && outcome == CTC_OP_TOO_SHORT);
  const double offset =
      findings.offset + delay_offset(call.batch.delay_penalty, record.frames, record.labels);
  const double cost =
      floored_cost(0 - (log_paths + offset), call.batch, record.frames, findings.offset);
  static_cast<Cost*>(call.results.costs)[half.n()] =
      static_cast<Cost>(reported_cost(outcome, cost, is_free));
  if (call.results.outcomes) call.results.outcomes[half.n()] = outcome;
  half.progress().outcome = outcome;
}

}  // namespace ctc_op::cuda

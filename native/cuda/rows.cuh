// The first kernel: reads each row of scores, summarises it, and writes its softmax as the
// gradient.
//
// The blockDim.x threads of a row depend on the number of classes alone, and so does the order of
// every sum. Loads are of single elements, which keeps that true for any alignment.
#pragma once

#include "formats.cuh"
#include "records.cuh"

namespace ctc_op::cuda {

template <class Real>
struct RowPartials {
  Real peaks[most_row_threads<Real> / lanes];
  double totals[most_row_threads<Real> / lanes];
};

// Combines the values of a row's threads. A row with several warps has the block to itself.
template <class T, class Combine>
CTC_OP_DEVICE T across_row(T value, Combine combine, T neutral, T* partials) {
  value = across_warp(value, combine);
  if (blockDim.x == lanes) return value;
  if (lane() == 0) partials[warp()] = value;
  __syncthreads();
  return across_warp(lane() < static_cast<int>(blockDim.x / lanes) ? partials[lane()] : neutral,
                     combine);
}

// A thread's share of hold * blockDim.x neighbouring classes, in registers. Each warp has a run of
// them, so a thread's classes lie a constant apart and their addresses cost no instructions.
template <class Format, int hold>
class Stretch {
  using Real = typename Format::Real;

 public:
  static CTC_OP_DEVICE int length() { return hold * static_cast<int>(blockDim.x); }

  CTC_OP_DEVICE Stretch(const Row<Format>& row, int first)
      : row_(row), first_(first + warp() * hold * lanes) {
    const Row<Format> own = row_.from(first_ + lane());
    for_each(
        [&](int i, bool exists) { values_[i] = exists ? own.score(i * lanes) : -Real{INFINITY}; });
  }

  // NaN counts as +inf.
  CTC_OP_DEVICE Real peak() const {
    Real peak = -Real{INFINITY};
    for_each([&](int i, bool) { peak = larger_or_nan(peak, values_[i]); });
    return peak == peak ? peak : Real{INFINITY};
  }

  // Turns the scores into exp(score - peak) and returns their sum. A confident row's loss is all in
  // its small terms, which a running sum of 1 would swallow, so the ones are counted apart.
  CTC_OP_DEVICE double exponentiate(Real peak) {
    Real ones = 0, rest[2] = {};
    for_each([&](int i, bool) {
      values_[i] = softmax_term(values_[i], peak);
      if (values_[i] == 1) {
        ones += 1;
      } else {
        rest[i % 2] += values_[i];
      }
    });
    return static_cast<double>(ones) + static_cast<double>(rest[0] + rest[1]);
  }

  CTC_OP_DEVICE void write_softmax(Real scale, Real weight) const {
    const Row<Format> own = row_.from(first_ + lane());
    for_each([&](int i, bool exists) {
      if (exists) own.write(i * lanes, values_[i] * scale * weight);
    });
  }

 private:
  // Calls visit(i, whether the row has such a class). Only the last warp of a row has to check, and
  // it leaves out the groups that none of its lanes has.
  template <class Visit>
  CTC_OP_DEVICE void for_each(Visit visit) const {
    constexpr int group = short_row_hold;
    const int left = row_.classes - first_;
    if (hold > group && left >= hold * lanes) {
#pragma unroll
      for (int i = 0; i < hold; ++i) visit(i, true);
    } else {
#pragma unroll
      for (int i = 0; i < hold; ++i) {
        if (i % group == 0 && i * lanes >= left) break;
        visit(i, i * lanes < left - lane());
      }
    }
  }

  const Row<Format>& row_;
  const int first_;  // of this warp's classes
  Real values_[hold];
};

// A row's first stretch stays in registers. Any classes beyond it are read three times: for the
// peak, for the total and for the gradient.
template <class Format, int hold>
CTC_OP_DEVICE RowSummary summarise(const Call& call, int64_t n, const Row<Format>& row,
                                   RowPartials<typename Format::Real>& partials) {
  using Real = typename Format::Real;
  using Held = Stretch<Format, hold>;
  using Part = Stretch<Format, short_row_hold>;
  const auto for_the_others = [&](auto visit) {
    if constexpr (hold > short_row_hold) {
#pragma unroll 1
      for (int first = Held::length(); first < row.classes; first += Part::length())
        visit(Part(row, first));
    }
  };

  Held held(row, 0);
  const Real weight = weight_of<Real>(call.batch, call.results, n);  // while the scores arrive
  Real peak = held.peak();
  for_the_others([&](Part other) { peak = fmax(peak, other.peak()); });
  peak = across_row(peak, Larger{}, -Real{INFINITY}, partials.peaks);

  // A row that is wholly masked or holds NaN has no softmax. The last kernel then overwrites its
  // utterance's whole gradient.
  const bool has_softmax = peak > static_cast<Real>(mask_level) && peak < Real{INFINITY};
  if (call.batch.log_probabilities || !has_softmax) {
    if (call.results.gradients) row.fill(0 * weight);
    return {peak, 1};
  }

  double total = held.exponentiate(peak);
  for_the_others([&](Part other) { total += other.exponentiate(peak); });
  total = across_row(total, Add{}, 0.0, partials.totals);

  if (call.results.gradients) {
    const Real scale = 1 / static_cast<Real>(total);
    held.write_softmax(scale, weight);
    for_the_others([&](Part other) {
      other.exponentiate(peak);
      other.write_softmax(scale, weight);
    });
  }
  return {peak, total};
}

// The first block starts the records meanwhile, which saves a launch.
template <class Format, int hold>
CTC_OP_DEVICE void summarise_rows(const Call& call, RowPartials<typename Format::Real>& partials) {
  if (blockIdx.x == 0) {
    if (warp() == 0 && threadIdx.y == 0) start_records(call);
    return;
  }
  const Place at(call, blockIdx.x - 1);
  if (at.t >= call.batch.frames) return;
  const Row<Format> row(call, at.n, at.t);
  if (at.t < frame_count(call.batch, at.n)) {
    const RowSummary summary = summarise<Format, hold>(call, at.n, row, partials);
    if (threadIdx.x == 0) call.rows[at.n * call.batch.frames + at.t] = summary;
  } else if (call.results.gradients) {
    row.fill(0);
  }
}

}  // namespace ctc_op::cuda

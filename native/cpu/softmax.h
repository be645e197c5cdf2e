// The first pass over the scores: each row's largest and its softmax denominator.
#pragma once

#include "scores.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// softmax = exp(score - peak) / total. Log-probabilities have a total of 1.
template <class Real>
struct RowSummary {
  Real peak;
  double total;
};

// The largest score in each lane.
template <class Real, class Format>
CTC_OP_INLINE Vec<Real> peaks_of(Row<Real, Format> row, int64_t classes) {
  constexpr int w = lanes<Real>;
  Vec<Real> peaks = row.minus_infinity();
  int64_t c = 0;
  for (; c + 4 * w <= classes; c += 4 * w) {
    const auto at = [&](int k) CTC_OP_INLINE_LAMBDA { return row.vector(c + k * w, Whole{}); };
    peaks = max(max(max(at(0), at(1)), max(at(2), at(3))), peaks);
  }
  for_each_vector<Real>(c, classes, [&](int64_t at, auto portion) CTC_OP_INLINE_LAMBDA {
    peaks = max(row.vector(at, portion), peaks);
  });
  return peaks;
}

// Sums exp(score - peak) in each lane, while fetching the row `ahead` bytes on. Each term also goes
// to `kept`, unless that is null.
//
// A confident row's loss is all in its small terms, which a running sum of 1 would swallow. So the
// ones are counted apart, and a long row is summed in stretches, with Kahan's correction.
template <class Real, class Format, class Kept>
CTC_OP_INLINE void sum_terms(Row<Real, Format> row, int64_t classes, Real peak, int64_t ahead,
                             Kept kept, Vec<Real>& ones_out, Vec<Real>& rest_out) {
  constexpr int64_t stretch = 32 * lanes<Real>;
  Vec<Real> ones{}, rest{}, lost{};
  for (int64_t first = 0;; first += stretch) {
    Vec<Real> part = lost;
    const int64_t last = std::min(first + stretch, classes);
    for_each_vector<Real>(first, last, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
      row.prefetch(c, ahead);
      const Vec<Real> gap = row.vector(c, portion) - peak, term = softmax_exp(gap);
      if constexpr (!std::is_null_pointer_v<Kept>) store(kept + c, term, Whole{});
      ones = gap == 0 ? ones + 1 : ones;
      part = gap == 0 ? part : part + term;
    });
    const Vec<Real> before = rest;
    rest += part;
    if (last == classes) break;
    lost = part - (rest - before);
  }
  ones_out = ones;
  rest_out = rest;
}

// Zeros, with NaN in some lane if the row has NaN, +inf or nothing but -inf.
template <class Real, class Format>
CTC_OP_INLINE Vec<Real> nan_if_undefined(Row<Real, Format> row, int64_t classes, Real peak,
                                         int64_t ahead) {
  Vec<Real> gaps{};
  for_each_vector<Real>(0, classes, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
    row.prefetch(c, ahead);
    gaps += row.vector(c, portion) - peak;
  });
  return max(Vec<Real>{}, gaps);
}

// Summarises up to a vector's worth of `frames`, so that their lanes can be reduced together.
template <class Real, class RowAt>
CTC_OP_INLINE void summarise_lanes(const Scores<Real>& scores, RowAt row_at, Range frames,
                                   RowSummary<Real>* rows, Real* kept) {
  const int64_t classes = scores.classes;
  // Long rows are taken one at a time instead, each while it is still in the first-level cache.
  const bool are_short = rows_at_once(classes) == block_frames;
  Vec<Real> peaks{}, ones[lanes<Real>], rest[lanes<Real>];
  for (int64_t i = frames.size(); i < lanes<Real>; ++i) ones[i] = rest[i] = Vec<Real>{};
  if (are_short) {
    for (int64_t i = 0; i < frames.size(); ++i)
      rest[i] = peaks_of(row_at(frames.first + i), classes);
    peaks = max_of_each(rest);
  }
  const int64_t lead = std::max<int64_t>(2, rows_at_once(classes));
  for (int64_t i = 0; i < frames.size(); ++i) {
    const auto row = row_at(frames.first + i);
    const int64_t ahead = scores.distance_ahead(frames.first + i, lead);
    row.prefetch(classes - 1, ahead);
    const Real peak = rows[i].peak = are_short ? peaks[i] : max_of(peaks_of(row, classes));
    if (!scores.are_logits) {
      ones[i] = Vec<Real>{1};
      rest[i] = nan_if_undefined(row, classes, peak, ahead);
      rows[i].peak = row_origin(peak, false);
    } else if (kept) {
      sum_terms(row, classes, peak, ahead, kept + i * padded<Real>(classes), ones[i], rest[i]);
    } else {
      sum_terms(row, classes, peak, ahead, nullptr, ones[i], rest[i]);
    }
  }
  const Vec<Real> all_ones = sum_of_each(ones), all_rest = sum_of_each(rest);
  for (int64_t i = 0; i < frames.size(); ++i) {
    rows[i].total = static_cast<double>(all_ones[i]) + static_cast<double>(all_rest[i]);
  }
}

// Fills rows[0 .. frames.size()-1]. A row with NaN, +inf or nothing but -inf gets a total of NaN.
// `kept`, if not null, gets exp(score - peak) in padded rows.
template <class Real>
void summarise(const Scores<Real>& scores, Range frames, RowSummary<Real>* rows,
               Real* kept = nullptr) {
  scores.read([&](auto row_at) {
    for (int64_t i = 0; i < frames.size(); i += lanes<Real>) {
      const Range some{frames.first + i, std::min(frames.first + i + lanes<Real>, frames.last)};
      summarise_lanes(scores, row_at, some, rows + i,
                      kept ? kept + i * padded<Real>(scores.classes) : nullptr);
    }
  });
}

// The most that log-probabilities can add to the log of a sum of paths, over any run of whole
// blocks. It is about 0 if they are normalised, which nothing else checks.
template <class Real>
double greatest_gain(const Scores<Real>& scores, Poller& poller) {
  double gain = 0;
  for (int64_t t = 0; t < scores.frames; t += block_frames) {
    const Range block{t, std::min(t + block_frames, scores.frames)};
    poller.count(block.size() * scores.classes);
    RowSummary<Real> rows[block_frames];
    summarise(scores.as_logits(), block, rows);
    double peaks = 0, totals = 1;
    for (int64_t i = 0; i < block.size(); ++i) {
      peaks += static_cast<double>(rows[i].peak);
      totals *= rows[i].total;
    }
    gain += std::max(0.0, peaks + std::log(totals));
  }
  return gain;
}

// What every path shares and the lattice therefore leaves out: a path's log-probability is the sum
// of its score - peak, plus offset().
class SharedFactor {
 public:
  explicit SharedFactor(bool are_logits) : are_logits_(are_logits) {}

  template <class Real>
  void include(const RowSummary<Real>* rows, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      product_ *= rows[i].total;
      peaks_ += static_cast<double>(rows[i].peak);
      lowest_peak_ = std::min(lowest_peak_, static_cast<double>(rows[i].peak));
    }
    // A block multiplies the product by at most (2^24)^16.
    if (product_ > 0x1p600) {
      log_totals_ += std::log(product_);
      product_ = 1;
    }
  }

  // NaN if any row's total was.
  double offset() const { return (are_logits_ ? 0 : peaks_) - (log_totals_ + std::log(product_)); }
  double lowest_peak() const { return lowest_peak_; }

 private:
  const bool are_logits_;
  double product_ = 1, log_totals_ = 0, peaks_ = 0, lowest_peak_ = 0;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

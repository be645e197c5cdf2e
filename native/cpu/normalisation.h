// Notices scores that were given as log-probabilities and are clearly something else.
//
// Finding them leads to an error, so one odd frame must not be enough. A few frames from all over
// the batch vote, and a frame that a mask, padding or NaN could explain has no vote.
#pragma once

#include <optional>

#include "../include/private/loss.h"
#include "softmax.h"

namespace ctc_op::cpu::CTC_OP_ISA {

struct SampledFrame {
  double log_sum;  // of its probabilities; NaN if it holds NaN or +inf, or nothing but -inf
  double highest, lowest;

  // Classes that were masked after normalising leave a sum below 1. People mask with any low
  // number, from log(1e-7) down. A mask stands well below the other scores, unless it was added to
  // the whole frame.
  bool may_be_masked() const {
    return log_sum < 0 && lowest <= -16 &&
           (highest - lowest >= 10 || is_constant() || highest < -999);
  }

  // As padding is, if the lengths do not leave it out.
  bool is_constant() const { return highest == lowest; }
};

template <class Format>
SampledFrame sample_of(Row<double, Format> row, int64_t classes) {
  const double highest = max_of(peaks_of(row, classes));
  Doubles sums{}, negated_lows = splat(-highest);
  for_each_vector<double>(0, classes, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
    const Doubles scores = row.vector(c, portion);
    sums += softmax_exp(scores - highest);
    const auto is_class = lane_numbers<Vec<int64_t>>() + c < classes;
    negated_lows = is_class ? max(negated_lows, -scores) : negated_lows;
  });
  return {highest + std::log(sum_of(sums)), highest, -max_of(negated_lows)};
}

// The k-th of CTC_OP_SAMPLED_FRAMES live frames, spread over the utterances and over time.
inline std::optional<SampledFrame> sample_frame(const ctc_op_batch& batch, Cursor& cursor,
                                                int64_t k) {
  for (int64_t i = 0; i < batch.utterances; ++i) {
    const int64_t n = (k * batch.utterances / CTC_OP_SAMPLED_FRAMES + i) % batch.utterances;
    const Utterance utterance = cursor.seek(n);
    if (utterance.frames == 0 || !utterance.is_long_enough()) continue;
    const Scores<double> scores(batch, utterance);
    std::optional<SampledFrame> frame;
    scores.read([&](auto row_at) {
      frame = sample_of(row_at(k * scores.frames / CTC_OP_SAMPLED_FRAMES), scores.classes);
    });
    return frame;
  }
  return std::nullopt;
}

// If a checked batch is clearly not normalised, the log of the sum of one frame's probabilities.
// Otherwise 0.
inline double find_excess(const ctc_op_batch& batch) {
  // The logits of an untrained model, and probabilities in place of their logs, are off by about
  // log(classes). A log-softmax in half precision is off by 0.13 at most in most frames, but by
  // more in those whose logits are large.
  const double tolerance = element_bytes(batch.dtype) == 2 ? 0.5 : 0.25;
  constexpr int decisive_lead = 3;

  Cursor cursor(batch);
  int lead = 0;  // of the frames that are not normalised over those that are
  double excess = 0;
  bool are_all_constant = true;
  for (int64_t i = 0; i < CTC_OP_SAMPLED_FRAMES && std::abs(lead) < decisive_lead; ++i) {
    // This order takes the start, the middle and the end first.
    const auto frame = sample_frame(batch, cursor, 4 * i % CTC_OP_SAMPLED_FRAMES);
    if (!frame) break;
    const bool is_normalised = std::abs(frame->log_sum) <= tolerance;
    const bool is_excused = std::isnan(frame->log_sum) || frame->may_be_masked();
    are_all_constant &= frame->is_constant() && !is_normalised && !is_excused;
    if (is_normalised) {
      --lead;
    } else if (!is_excused) {
      excess = frame->log_sum;
      lead += !frame->is_constant();
    }
  }
  return lead > 0 || are_all_constant ? excess : 0;
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

// The emission scores that each frame gives to the states of a text's lattice.
#pragma once

#include <vector>

#include "../common/bad_frame.h"
#include "../cpu/softmax.h"
#include "kernels.h"

namespace ctc_op::cpu::CTC_OP_ISA {

inline constexpr float unreachable = -std::numeric_limits<float>::infinity();

// Scores are relative to the frame's likeliest class. A path that agrees with the model then adds
// exact zeros, which keeps the sums small enough for floats.
struct FrameScores {
  float blank, pause, gap, wildcard;
};

class TextFrames {
 public:
  explicit TextFrames(const TextTask& task)
      : scores_(task.batch, task.utterance), first_(task.text.first_frame) {
    frames_.reserve(static_cast<size_t>(task.text.last_frame - first_));
    (task.batch.dtype == CTC_OP_FLOAT64) ? read<double>(task) : read<float>(task);
  }

  const FrameScores& operator[](int64_t t) const { return at(t).scores; }

  // Writes the score of each of `labels` at frame t to `picked`, relative to the frame's largest.
  // In `labels`, the blank's class marks a wildcard, which fits any speech.
  void pick(int64_t t, const std::vector<int32_t>& labels, float* picked) const {
    const Frame& frame = at(t);
    scores_.read([&](auto row_at) {
      const auto row = row_at(t);
      for (const int32_t label : labels) {
        *picked++ =
            label == scores_.blank ? frame.scores.wildcard : below(row.at(label), frame.peak);
      }
    });
  }

  // The probability of a label, and how many nats it lies below the frame's likeliest class.
  std::pair<float, float> probability_and_deficit(int64_t t, int64_t label) const {
    if (label == scores_.blank) return {0, 0};
    double score = 0;
    scores_.read([&](auto row_at) { score = row_at(t).at(label); });
    const Frame& frame = at(t);
    const double probability =
        scores_.are_logits ? std::exp(score - frame.peak) / frame.total : std::exp(score);
    return {static_cast<float>(probability), -below(score, frame.peak)};
  }

 private:
  struct Frame {
    double peak, total;
    FrameScores scores;
  };

  const Frame& at(int64_t t) const { return frames_[static_cast<size_t>(t - first_)]; }

  static float below(double score, double peak) {
    return score - peak > mask_level ? static_cast<float>(score - peak) : unreachable;
  }

  template <class Real>  // the type in which the softmax is computed
  void read(const TextTask& task) {
    const Scores<Real> scores(task.batch, task.utterance);
    const ctc_op_text& text = task.text;
    scores.read([&](auto row_at) {
      for (int64_t t = text.first_frame; t < text.last_frame; ++t) {
        task.poller.count(scores.classes);
        const auto row = row_at(t);
        RowSummary<Real> summary;
        summarise(scores, {t, t + 1}, &summary);
        const double peak = max_of(peaks_of(row, scores.classes));
        if (std::isnan(summary.total) || peak <= mask_level) {
          bool has_nan = false;
          for (int64_t c = 0; c < scores.classes; ++c) has_nan |= std::isnan(row.at(c));
          throw bad_frame(0, t, has_nan);
        }

        const auto best_of = [&](const int32_t* classes, int64_t count, float best) {
          for (int64_t i = 0; i < count; ++i)
            best = std::max(best, below(row.at(classes[i]), peak));
          return best;
        };
        const float blank =
            best_of(text.optional, text.optional_count, below(row.at(scores.blank), peak));
        const float pause = best_of(text.silent, text.silent_count, blank);
        const float gap = std::max(pause, -text.gap_frame_cost);
        const float wildcard = std::max(pause, -text.wildcard_frame_cost);
        frames_.push_back({peak, summary.total, {blank, pause, gap, wildcard}});
      }
    });
  }

  const Scores<double> scores_;
  const int64_t first_;
  std::vector<Frame> frames_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

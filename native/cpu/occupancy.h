// The probability that each frame emits each label of the transcript.
#pragma once

#include "forward.h"
#include "gradient.h"
#include "posterior.h"

namespace ctc_op::cpu::CTC_OP_ISA {

template <class Real>
class LabelOccupancy {
 public:
  LabelOccupancy(Arena& arena, const Task& task, const Utterance* utterance)
      : posterior_(arena, task.extent.labels),
        has_double_results_(task.batch->dtype == CTC_OP_FLOAT64),
        result_(utterance ? task.occupancies[utterance->index] : nullptr) {}

  template <class Rows>
  void run(Forward<Real, Rows>& forward, const Scores<Real>& scores, const Gradient<Real>&) {
    const Transcript<Real>& transcript = forward.transcript;
    posterior_.start(transcript, forward.ends_on_label);
    for (int64_t t = scores.frames - 1; t >= 0;) {
      const Range segment = forward.segment_at(t, scores);
      const SegmentShares<Real> shares = forward.shares_of(scores, segment, posterior_.cone(t));
      for (; t >= segment.first; --t) {
        const Range labels = posterior_.cone(t).pairs.within({0, transcript.length});
        if (has_double_results_) {
          write_frame(labels, static_cast<double*>(result_) + t * transcript.length);
        } else {
          write_frame(labels, static_cast<float*>(result_) + t * transcript.length);
        }
        posterior_.step(transcript, shares.at(t), t);
      }
    }
  }

 private:
  template <class Result>
  void write_frame(Range labels, Result* row) const {
    if constexpr (std::is_same_v<Result, Real>) {
      for_each_vector<Real>(labels.first, labels.last,
                            [&](int64_t i, auto portion) CTC_OP_INLINE_LAMBDA {
                              store(row + i, posterior_.states[i / lanes<Real>].label, portion);
                            });
    } else {
      for (int64_t i = labels.first; i < labels.last; ++i) {
        row[i] = static_cast<Result>(posterior_.states[i / lanes<Real>].label[i % lanes<Real>]);
      }
    }
  }

  Posterior<Real> posterior_;
  const bool has_double_results_;
  void* const result_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

// Forced alignment over a label graph: the forward pass with max for +, then a walk back.
#pragma once

#include "forward.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

class Viterbi {
 public:
  Viterbi(Arena& arena, const Task& task, const ctc_op_graph& graph, const Utterance& utterance)
      : task_(task),
        graph_(graph),
        utterance_(utterance),
        forward_(arena, graph, utterance.frames, true, task.poller) {}

  // Writes the best path, its frames' log-probabilities and its weight. Writes nothing and returns
  // false if no path has a probability above 0.
  bool run() {
    const Scores<double> scores(*task_.batch, utterance_);
    SharedFactor shared(scores.are_logits);
    forward_.run(scores, utterance_, shared);
    if (!is_sound<double>(forward_.total.exponent[0], scores.frames)) return false;

    double log_weight = 0;
    int64_t state = step_back(graph_.states - 1, scores.frames, log_weight);
    for (int64_t end = scores.frames; end > 0;) {
      const Range segment = forward_.segment_at(end - 1, scores);
      forward_.revisit(scores, segment, {state, state + 1});
      for (int64_t t = end - 1; t >= segment.first; --t) {
        if (t == end - 1 || t % block_frames == block_frames - 1) {
          task_.poller->count(block_frames * forward_.emissions.column_count);
          forward_.emissions.read(scores, {t - t % block_frames, t + 1});
        }
        write_frame(scores, t, state);
        state = step_back(state, t, log_weight);
      }
      end = segment.first;
    }
    task_.graphs->path_weights[utterance_.index] = log_weight;
    return true;
  }

 private:
  // The state that the best path into `state` at frame t comes from. A tie stays in `state`. The
  // transition's weight is added to `log_weight`.
  int64_t step_back(int64_t state, int64_t t, double& log_weight) const {
    const StateRow<double> alpha = forward_.before(t);
    const auto log_alpha = [&](int64_t s) { return log_of(alpha.mantissa(s), alpha.exponent(s)); };
    int64_t best = state;
    double best_score = log_alpha(state), taken = 0;
    const int32_t* const targets = graph_.targets;
    int64_t k = std::lower_bound(targets, targets + graph_.transitions, state) - targets;
    for (; k < graph_.transitions && targets[k] == state; ++k) {
      const double score = log_alpha(graph_.sources[k]) + graph_.log_weights[k];
      if (score <= best_score) continue;
      best = graph_.sources[k];
      best_score = score;
      taken = graph_.log_weights[k];
    }
    log_weight += taken;
    return best;
  }

  // A frame in a gap has the blank as its class, and the gap's emission as its probability.
  void write_frame(const Scores<double>& scores, int64_t t, int64_t state) const {
    const Emissions<double>& emissions = forward_.emissions;
    const int64_t column = graph_.columns[state], i = t % block_frames;
    const ScaledColumn<double>& emitted = emissions.columns[column];
    const RowSummary<double> row = emissions.rows[t];
    const int64_t at = utterance_.index * task_.batch->frames + t;
    task_.alignment->paths[at] =
        static_cast<int32_t>(emissions.classes[column < emissions.first_gap ? column : 0]);
    task_.alignment->log_probabilities[at] =
        log_of(emitted.mantissas.at(i), emitted.exponents.at(i)) +
        (scores.are_logits ? -std::log(row.total) : row.peak);
  }

  const Task& task_;
  const ctc_op_graph& graph_;
  const Utterance& utterance_;
  Forward<double, BestPath> forward_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph

// One utterance's loss and gradient over a label graph: in floats if they suffice, else in doubles.
#pragma once

#include <optional>

#include "../forward.h"
#include "backward.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

// An upper bound on the log of the factor by which one frame can increase the sum of all paths.
//
// Floats hold exponents exactly only within a range, and treat a score that is very far below its
// frame's peak as zero. The plain loss can rely on paths only ever losing probability. In a graph,
// weights above 1 and gaps can raise a path again, so try_route subtracts the most that they could
// have added before it asks whether the paths that floats lost were negligible.
inline double log_growth(const ctc_op_graph& graph, int64_t classes) {
  double log_weight = 0, gap_weight = 0;
  for (int64_t k = 0; k < graph.transitions; ++k) {
    log_weight = std::max(log_weight, graph.log_weights[k]);
  }
  for (int64_t g = 0; g < graph.distinct_gaps; ++g) {
    gap_weight = std::max(gap_weight, graph.gap_weights[g]);
  }
  return log_weight + std::log(static_cast<double>(graph.longest_jump + 1)) +
         std::log1p(gap_weight * static_cast<double>(classes));
}

// Lays the scratch out and, unless `task.poller` is null, solves the utterance. Returns its cost,
// having written the live frames' gradient. Returns NaN, having written nothing, if there is no
// finite cost or Real is too narrow for it.
template <class Real>
double try_route(Arena& arena, const Task& task, const ctc_op_graph& graph,
                 const Utterance& utterance) {
  const ctc_op_batch& batch = *task.batch;
  const bool with_gradient = task.goal == Goal::loss_and_gradient;
  Forward<Real, AllPaths> forward(arena, graph, utterance.frames, with_gradient, task.poller);
  std::optional<Backward<Real>> backward;
  if (with_gradient) backward.emplace(arena, graph, forward, batch.classes, task.poller);
  if (!task.poller) return 0;

  const Scores<Real> scores(batch, utterance);
  SharedFactor shared(scores.are_logits);
  forward.run(scores, utterance, shared);
  const double log_paths = log_of(forward.total.mantissa[0], forward.total.exponent[0]);
  const double most_gained = static_cast<double>(scores.frames) * log_growth(graph, batch.classes);
  const bool has_exact_exponents = is_wide<Real> || most_gained < reach<float>;
  if (!has_exact_exponents || !is_sound<Real>(log_paths - most_gained, scores.frames) ||
      !is_clear_of_masks<Real>(shared.lowest_peak())) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (backward) backward->run(scores, Gradient<Real>(task, utterance, scores));
  // A graph's cost can truly be negative, but not by as little as rounding explains.
  return without_rounding_below_zero(0 - (log_paths + shared.offset()), batch, scores.frames);
}

inline bool has_many_repeated_frames(const Scores<float>& scores) {
  if (scores.frames <= most_repeated_frames) return false;
  int64_t count = 0;
  for (int64_t t = 1; t < scores.frames; ++t) count += scores.repeats_the_frame_before(t);
  return count > most_repeated_frames;
}

// NaN if there is no finite cost.
inline double cost_of(const Task& task, const ctc_op_graph& graph, const Utterance& utterance,
                      std::byte* scratch) {
  if (task.batch->dtype != CTC_OP_FLOAT64 &&
      !has_many_repeated_frames(Scores<float>(*task.batch, utterance))) {
    Arena arena(scratch);
    const double cost = try_route<float>(arena, task, graph, utterance);
    if (!std::isnan(cost)) return cost;
  }
  Arena arena(scratch);
  return try_route<double>(arena, task, graph, utterance);
}

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph

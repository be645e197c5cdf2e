// One utterance's loss and gradient: picks the route, and tries a wider one if that fails.
#pragma once

#include "backward.h"
#include "curvature.h"
#include "halves.h"
#include "long_rows.h"
#include "occupancy.h"
#include "outcome.h"
#include "short_rows.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// Lays the scratch out for a whole utterance and, unless that is null, solves it.
template <class Real, class Rows>
double solve_whole(Arena& arena, const Task& task, const Utterance* utterance) {
  Forward<Real, Rows> forward(arena, task);
  const auto solve_with = [&](auto backward) {
    if (!utterance) return 0.0;
    const Scores<Real> scores(*task.batch, *utterance);
    const double cost = forward.run_whole(scores, *utterance);
    if (task.goal != Goal::loss && !std::isnan(cost)) {
      backward.run(forward, scores, Gradient<Real>(task, *utterance, scores));
    }
    return cost;
  };
  if (task.goal == Goal::curvature) {
    return solve_with(Curvature<Real, Rows>(arena, task, utterance ? *utterance : Utterance{}));
  }
  if (task.goal == Goal::occupancy) return solve_with(LabelOccupancy<Real>(arena, task, utterance));
  return solve_with(Backward<Real>(arena, task));
}

template <class Real, class Rows>
size_t scratch_bytes_with(const Task& task) {
  Arena whole, halved;
  solve_whole<Real, Rows>(whole, task, nullptr);
  if constexpr (!is_wide<Real>) {
    if (is_halved(task, task.extent.frames, task.extent.labels)) Halves<Real, Rows>(halved, task);
  }
  return std::max(whole.used(), halved.used());
}

template <class Real>
size_t scratch_bytes_in(const Task& task) {
  return task.batch->classes <= most_short_classes ? scratch_bytes_with<Real, ShortRows<Real>>(task)
                                                   : scratch_bytes_with<Real, LongRows<Real>>(task);
}

inline size_t loss_scratch_bytes(const Task& task) {
  return std::max(scratch_bytes_in<float>(task), scratch_bytes_in<double>(task));
}

template <class Real, class Rows>
double try_route_with(const Task& task, const Utterance& utterance, std::byte* scratch) {
  Arena arena(scratch);
  if constexpr (!is_wide<Real>) {
    if (is_halved(task, utterance.frames, utterance.labels))
      return Halves<Real, Rows>(arena, task).run(utterance);
  }
  return solve_whole<Real, Rows>(arena, task, &utterance);
}

// Returns the cost, having written the live frames' gradient; or NaN, having written nothing.
template <class Real>
double try_route(const Task& task, const Utterance& utterance, std::byte* scratch) {
  return task.batch->classes <= most_short_classes
             ? try_route_with<Real, ShortRows<Real>>(task, utterance, scratch)
             : try_route_with<Real, LongRows<Real>>(task, utterance, scratch);
}

// The cost in floats if they are accurate enough, else in doubles; NaN if there is no finite one.
inline double cost_of(const Task& task, const Utterance& utterance, std::byte* scratch) {
  if (utterance.frames == 0) return 0;
  if (task.batch->dtype != CTC_OP_FLOAT64) {
    const double cost = try_route<float>(task, utterance, scratch);
    if (!std::isnan(cost)) return cost;
  }
  return try_route<double>(task, utterance, scratch);
}

// Real is the type of the costs.
template <class Real>
ctc_op_outcome solve_loss(const Task& task, const Utterance& utterance, std::byte* scratch) {
  const bool is_long_enough = utterance.is_long_enough();
  const double cost = is_long_enough ? cost_of(task, utterance, scratch) : NAN;
  return report_loss<Real>(task, utterance, cost, is_long_enough);
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

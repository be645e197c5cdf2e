// How the work on an utterance ends: its outcome, and its results if it has no answer.
#pragma once

#include "gradient.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// What is wrong with an utterance that has no finite result.
template <class Real>
ctc_op_outcome why_no_answer(const Task& task, const Utterance& utterance, bool is_long_enough) {
  if (Scores<Real>(*task.batch, utterance).hold_nan_or_plus_infinity(task.poller)) {
    return CTC_OP_NOT_A_NUMBER;
  }
  return is_long_enough ? CTC_OP_MASKED : CTC_OP_TOO_SHORT;
}

// Writes the cost, the outcome and what remains of the gradient. `cost` is NaN if there is no
// finite one, and otherwise the live frames' gradient has been written. Real is the type of the
// costs.
template <class Real>
ctc_op_outcome report_loss(const Task& task, const Utterance& utterance, double cost,
                           bool is_long_enough) {
  constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();
  const ctc_op_loss_results& results = *task.loss;
  const ctc_op_outcome outcome =
      std::isnan(cost) ? why_no_answer<Real>(task, utterance, is_long_enough) : CTC_OP_COMPUTED;

  static_cast<Real*>(results.costs)[utterance.index] =
      static_cast<Real>(reported_cost(outcome, cost, results.zero_infinity));
  if (results.outcomes) results.outcomes[utterance.index] = outcome;
  if (results.gradients) {
    // A NaN shows in the gradient too, which is where loss scalers look for it.
    const Scores<Real> scores(*task.batch, utterance);
    const Gradient<Real> gradient(task, utterance, scores);
    if (outcome) gradient.fill({0, utterance.frames}, outcome == CTC_OP_NOT_A_NUMBER ? nan : 0);
    gradient.fill({utterance.frames, task.batch->frames}, 0);
  }
  return outcome;
}

template <class Real>
ctc_op_outcome report_alignment(const Task& task, const Utterance& utterance, bool is_found,
                                bool is_long_enough) {
  const ctc_op_outcome outcome =
      is_found ? CTC_OP_COMPUTED : why_no_answer<Real>(task, utterance, is_long_enough);
  task.alignment->outcomes[utterance.index] = outcome;
  return outcome;
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

// The kernels for label graphs. Compiled once for each instruction set; start reading at step.h.
#include "../outcome.h"
#include "loss.h"
#include "viterbi.h"

namespace ctc_op::cpu::CTC_OP_ISA {
namespace {

size_t scratch_bytes(const Task& given) {
  Task task = given;
  task.poller = nullptr;
  Cursor cursor(*task.batch);
  size_t most = 0;
  for (int64_t n = 0; n < task.batch->utterances; ++n) {
    const Utterance utterance = cursor.seek(n);
    const ctc_op_graph& own = *task.graphs->graphs[n];
    if (utterance.frames < own.fewest_frames) continue;
    Arena narrow, wide;
    if (task.goal == Goal::alignment) {
      graph::Viterbi(wide, task, own, utterance);
    } else {
      graph::try_route<float>(narrow, task, own, utterance);
      graph::try_route<double>(wide, task, own, utterance);
    }
    most = std::max({most, narrow.used(), wide.used()});
  }
  return most;
}

ctc_op_outcome solve(const Task& task, const Utterance& utterance, std::byte* scratch) {
  const ctc_op_graph& own = *task.graphs->graphs[utterance.index];
  const bool is_long_enough = utterance.frames >= own.fewest_frames;
  if (task.goal == Goal::alignment) {
    Arena arena(scratch);
    const bool is_found = is_long_enough && graph::Viterbi(arena, task, own, utterance).run();
    return report_alignment<double>(task, utterance, is_found, is_long_enough);
  }
  const double cost = is_long_enough ? graph::cost_of(task, own, utterance, scratch) : NAN;
  const auto report =
      task.batch->dtype == CTC_OP_FLOAT64 ? report_loss<double> : report_loss<float>;
  return report(task, utterance, cost, is_long_enough);
}

}  // namespace

const Kernels graph_kernels{scratch_bytes, solve, nullptr};

}  // namespace ctc_op::cpu::CTC_OP_ISA

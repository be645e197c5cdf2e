// The kernels for prefix scores. Compiled once for each instruction set.
#include "../softmax.h"
#include "scorer.h"

namespace ctc_op::cpu::CTC_OP_ISA {
namespace {

void write_log_totals(const Task& task, const Scores<double>& scores) {
  for (int64_t first = 0; first < scores.frames; first += block_frames) {
    const Range block{first, std::min(first + block_frames, scores.frames)};
    task.poller->count(block.size() * scores.classes);
    RowSummary<double> rows[block_frames];
    summarise(scores.as_logits(), block, rows);
    for (int64_t t = block.first; t < block.last; ++t) {
      const RowSummary<double> row = rows[t - first];
      const bool is_masked = std::isnan(row.total) && !scores.only(t).hold_nan_or_plus_infinity();
      task.log_totals[2 * t] = std::isnan(row.total) ? 0 : row.peak;
      task.log_totals[2 * t + 1] = is_masked ? -INFINITY : std::log(row.total);
    }
  }
}

size_t scratch_bytes(const Task& task) {
  Arena arena;
  if (task.goal == Goal::prefix_scores) prefix::Scorer(arena, task);
  return arena.used();
}

ctc_op_outcome solve(const Task& task, const Utterance& utterance, std::byte* scratch) {
  const Scores<double> scores(*task.batch, utterance);
  Arena arena(scratch);
  if (task.goal == Goal::prefix_scores) {
    prefix::Scorer(arena, task).run(scores);
  } else {
    write_log_totals(task, scores);
  }
  return CTC_OP_COMPUTED;
}

}  // namespace

const Kernels prefix_kernels{scratch_bytes, solve, nullptr};

}  // namespace ctc_op::cpu::CTC_OP_ISA

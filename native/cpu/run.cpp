#include "run.h"

#include "team.h"

namespace ctc_op::cpu {

size_t workspace_bytes(const Task& task, const ctc_op_context& context) {
  const int threads = Team::size_for(context, task.batch->utterances, task.extent.work);
  const size_t each = kernels_for(context.instruction_set, task).scratch_bytes(task);
  return static_cast<size_t>(threads) * each + cache_line - 1;
}

int64_t run(const Task& task, const ctc_op_context& context) {
  const Kernels& kernels = kernels_for(context.instruction_set, task);
  const size_t scratch_bytes = kernels.scratch_bytes(task);
  const size_t misalignment =
      scratch_bytes == 0 ? 0 : -reinterpret_cast<uintptr_t>(context.workspace) % cache_line;
  std::atomic<int64_t> infeasible{0};
  std::atomic<size_t> scratch_taken{0};
  const bool splits = is_halved(task, task.extent.frames, task.extent.labels);
  Team(context, task.batch->utterances, task.extent.work, splits).run([&](Team::Member& member) {
    std::byte* scratch = nullptr;  // a member that only takes others' halves needs none
    Task own = task;
    own.poller = &member.poller;
    own.member = &member;
    Cursor cursor(*task.batch);
    for (int64_t n; member.take(n);) {
      if (!scratch) {
        scratch = static_cast<std::byte*>(context.workspace) + misalignment +
                  scratch_taken.fetch_add(scratch_bytes);
      }
      const ctc_op_outcome outcome = kernels.solve(own, cursor.seek(n), scratch);
      if (outcome == CTC_OP_TOO_SHORT || outcome == CTC_OP_MASKED) ++infeasible;
    }
  });
  return infeasible;
}

}  // namespace ctc_op::cpu

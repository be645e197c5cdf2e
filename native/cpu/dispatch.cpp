// Chooses the instruction set at run time.
#include "dispatch.h"

#include "kernels.h"

#ifdef CTC_OP_HAS_AVX
#include <cpuid.h>
#endif

namespace ctc_op::cpu {

#ifdef CTC_OP_HAS_AVX
namespace {

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

int detect() {
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) {
    return CTC_OP_BASELINE;
  }
  // The operating system must also save the wider registers.
  constexpr unsigned ymm_state = 0x06, zmm_state = 0xe6;
  unsigned saved;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) ||
      !has_all(saved, ymm_state)) {
    return CTC_OP_BASELINE;
  }
  const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return has_all(b, avx512) && has_all(saved, zmm_state) ? CTC_OP_AVX512 : CTC_OP_AVX2;
}

const int best = detect();

}  // namespace

int best_instruction_set() { return best; }
#else
int best_instruction_set() { return CTC_OP_BASELINE; }
#endif

const Kernels& kernels_for(int instruction_set) {
  // Calls that only rescale do not check it first.
  const bool runs_here = is_within(instruction_set, best_instruction_set());
  return choose(runs_here ? instruction_set : CTC_OP_BASELINE, CTC_OP_COPIES_OF(kernels));
}

const Kernels& kernels_for(int instruction_set, const Task& task) {
  if (task.graphs) return choose(instruction_set, CTC_OP_COPIES_OF(graph_kernels));
  if (task.goal == Goal::log_totals || task.goal == Goal::prefix_scores) {
    return choose(instruction_set, CTC_OP_COPIES_OF(prefix_kernels));
  }
  return kernels_for(instruction_set);
}

}  // namespace ctc_op::cpu

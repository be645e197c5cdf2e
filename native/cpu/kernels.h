// What the kernels of each instruction set offer. kernels.cpp is compiled once for each.
#pragma once

#include <cstddef>

#include "../common/batch.h"
#include "../include/private/graph.h"
#include "dispatch.h"
#include "team.h"

namespace ctc_op::cpu {

enum class Goal {
  loss,
  loss_and_gradient,
  curvature,
  occupancy,
  alignment,
  rescaling,
  greedy_decoding,
  log_totals,
  prefix_scores
};

struct PrefixStep;

// The results of greedy decoding.
struct GreedyResults {
  int64_t* labels;  // [utterances, frames]
  int64_t* counts;  // [utterances]; -1 - t for an utterance whose first NaN is in frame t
};

// A checked batch and what is wanted of it.
struct Task {
  Goal goal;
  const ctc_op_batch* batch;
  Extent extent{};
  const ctc_op_loss_results* loss = nullptr;
  const ctc_op_alignment_results* alignment = nullptr;
  const GreedyResults* greedy = nullptr;
  const ctc_op_graphs* graphs = nullptr;    // in place of the labels, for the loss or alignment
  const ctc_op_batch* direction = nullptr;  // curvature: the batch, with these as its scores
  void* const* occupancies = nullptr;       // each utterance's [frames, labels], all 0 at first
  double* log_totals = nullptr;
  const PrefixStep* prefixes = nullptr;
  Poller* poller = nullptr;        // of the thread that has this copy
  Team::Member* member = nullptr;  // the same thread
};

// Whether an utterance of this size is worked from both ends, as halves.h describes. Below some
// tens of microseconds, a second thread would cost more than it saves. Doubles are left whole,
// since two halves take more memory than one whole, and doubles already decide the size of the
// workspace.
inline bool is_halved(const Task& task, int64_t frames, int64_t labels) {
  const bool is_loss = task.goal == Goal::loss || task.goal == Goal::loss_and_gradient;
  return is_loss && !task.graphs && task.batch->dtype != CTC_OP_FLOAT64 && frames >= 64 &&
         frames * (task.batch->classes + 2 * labels) >= 1 << 17;
}

inline constexpr size_t cache_line = 64;

struct Kernels {
  // Scratch for one thread; a multiple of the cache line.
  size_t (*scratch_bytes)(const Task&);
  // Writes one utterance's results. `scratch` starts on a cache line.
  ctc_op_outcome (*solve)(const Task&, const Utterance&, std::byte* scratch);
  // The context's `unnormalized`, for a checked batch.
  double (*find_excess)(const ctc_op_batch&);
};

namespace baseline {
extern const Kernels kernels, graph_kernels, prefix_kernels;
}
namespace avx2 {
extern const Kernels kernels, graph_kernels, prefix_kernels;
}
namespace avx512 {
extern const Kernels kernels, graph_kernels, prefix_kernels;
}

// The kernels for plain labels, and those that serve a task.
const Kernels& kernels_for(int instruction_set);
const Kernels& kernels_for(int instruction_set, const Task& task);

}  // namespace ctc_op::cpu

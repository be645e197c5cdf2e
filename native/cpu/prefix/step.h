// A step of a search by prefixes, and the size of a prefix's state on every instruction set.
#pragma once

#include <cstdint>

namespace ctc_op::cpu {

// The arguments of ctc_op_score_prefixes.
struct PrefixStep {
  const double* log_totals;
  int64_t prefix_count;
  double **states, **ancestors;
  const int64_t *new_label_counts, *new_labels;
  int64_t candidate_count;
  const int64_t* candidates;
  double* scores;
};

// The doubles in an array with a value before each frame and one after the last. They are whole
// vectors of any width.
constexpr int64_t prefix_pitch(int64_t frames) { return (frames + 8) / 8 * 8; }

// The prefix's complete score and last label, then mantissas and exponents for two such arrays.
constexpr int64_t prefix_state_size(int64_t frames) { return 2 + 4 * prefix_pitch(frames); }

}  // namespace ctc_op::cpu

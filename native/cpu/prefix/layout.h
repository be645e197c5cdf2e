// The size of a prefix's state, which is the same for every instruction set.
#pragma once

#include <cstdint>

namespace ctc_op::cpu {

// The doubles in an array with a value before each frame and one after the last. They are whole
// vectors of any width.
constexpr int64_t prefix_pitch(int64_t frames) { return (frames + 8) / 8 * 8; }

// Mantissas and exponents for two such arrays, and the prefix's last label.
constexpr int64_t prefix_state_size(int64_t frames) { return 4 * prefix_pitch(frames) + 1; }

}  // namespace ctc_op::cpu

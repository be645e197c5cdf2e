// The prefixes that a new search has room for. Growing its lists from nothing would take a few per
// cent of the time of a short utterance.
#pragma once

#include <cstddef>

namespace ctc_op::decode {

inline constexpr size_t first_prefixes = 256;

}  // namespace ctc_op::decode

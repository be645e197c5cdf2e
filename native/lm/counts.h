// Refuses impossible n-gram counts in a file's header, before any memory is allocated for them.
#pragma once

#include "model.h"

namespace ctc_op::lm {

inline BadModel impossible_count(uint64_t count, size_t order, const std::string& reason) {
  return {"the header promises " + std::to_string(count) + " " + ngrams_of(order) + ", " + reason};
}

// Any count that passes is at most 2^48, so that sizes worked out from it do not overflow.
inline void check_counts(const std::vector<uint64_t>& counts) {
  double sequences = 1;
  for (size_t order = 1; order <= counts.size(); ++order) {
    const uint64_t count = counts[order - 1];
    sequences *= static_cast<double>(counts[0]) + 1;  // <unk> need not be listed
    if (count > uint64_t{1} << (order == 1 ? 31 : 48)) {
      throw impossible_count(count, order, "which is more than can be read");
    }
    if (static_cast<double>(count) > sequences) {
      throw impossible_count(count, order,
                             "which is more than " + std::to_string(counts[0]) + " words can make");
    }
  }
}

// `least_bytes(order)` is the least that one n-gram takes in this kind of file.
template <class LeastBytes>
void check_counts_fit(const std::vector<uint64_t>& counts, LeastBytes least_bytes,
                      uint64_t most_bytes) {
  double bytes = 0;
  for (size_t order = 1; order <= counts.size(); ++order) {
    bytes += static_cast<double>(counts[order - 1]) * static_cast<double>(least_bytes(order));
    if (bytes > static_cast<double>(most_bytes)) {
      throw impossible_count(counts[order - 1], order,
                             "but the file is too small: it is truncated, or the count is wrong");
    }
  }
}

}  // namespace ctc_op::lm

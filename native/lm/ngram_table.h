// The n-grams of one order, in a hash table with linear probing.
//
// Keys and entries are those of KenLM's probing format, so that one lookup serves both a mapped
// file and a table filled from ARPA. Only an n-gram's 64-bit hash (its key) is stored, not its
// words.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ctc_op::lm {

using WordId = uint32_t;
inline constexpr WordId unknown_word = 0, no_word = ~WordId{0};

// Both are base-10 logarithms.
struct Weights {
  float probability, backoff;
};

// Given the key of an n-gram, returns the key of that n-gram with the word `earlier` put in front.
// A unigram's key is its word id.
inline uint64_t key_with_earlier(uint64_t key, WordId earlier) {
  return key * 8978948897894561157u ^ (uint64_t{earlier} + 1) * 17894857484156487943u;
}

template <class T>
T read_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// An entry is a key, a probability and, except in the highest order, a back-off. Key 0 is empty.
struct NgramTable {
  const std::byte* entries;
  uint64_t slots;
  bool has_backoffs;
  bool has_flags = false;  // KenLM keeps a flag of its own in the sign of each probability

  size_t entry_bytes() const { return has_backoffs ? 16 : 12; }
  const std::byte* entry(uint64_t slot) const { return entries + slot * entry_bytes(); }
  uint64_t key_at(uint64_t slot) const { return read_unaligned<uint64_t>(entry(slot)); }

  Weights weights_at(uint64_t slot) const {
    const float probability = read_unaligned<float>(entry(slot) + 8);
    return {has_flags ? -std::fabs(probability) : probability,
            has_backoffs ? read_unaligned<float>(entry(slot) + 12) : 0};
  }

  uint64_t home(uint64_t key) const { return key % slots; }

  // The slot that holds `key`, or else the first empty one; `slots` if a corrupt table has neither.
  uint64_t probe(uint64_t key, uint64_t home_slot) const {
    uint64_t slot = home_slot;
    do {
      const uint64_t found = key_at(slot);
      if (found == key || found == 0) return slot;
      if (++slot == slots) slot = 0;
    } while (slot != home_slot);
    return slots;
  }
};

}  // namespace ctc_op::lm

// A model's words: from id to spelling, and back.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "errors.h"
#include "ngram_table.h"

namespace ctc_op::lm {

// Calls visit(word) on each word of a text that has one space between words.
template <class Visit>
void for_each_word(std::string_view text, Visit visit) {
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    visit(text.substr(start, end - start));
  }
}

// As with n-grams, a look-up compares only 64-bit hashes and never the text, so that it takes one
// cache miss.
class WordList {
 public:
  static uint64_t key_of(std::string_view word) {
    const auto* bytes = reinterpret_cast<const std::byte*>(word.data());
    const size_t size = word.size();
    uint64_t key = mix(size);
    if (size >= 4) {
      // The loop leaves 1 to 8 bytes. Two loads of 4, which may overlap, cover those without a
      // branch or a read outside the word.
      size_t done = 0;
      for (; size - done > 8; done += 8) key = mix(key ^ read_unaligned<uint64_t>(bytes + done));
      const uint64_t first = read_unaligned<uint32_t>(bytes + std::min(done, size - 4));
      return mix(key ^ (first << 32 | read_unaligned<uint32_t>(bytes + size - 4)));
    }
    for (size_t i = 0; i < size; ++i) key ^= std::to_integer<uint64_t>(bytes[i]) << 8 * i;
    return mix(key);
  }

  WordId size() const { return static_cast<WordId>(starts_.size() - 1); }

  std::string_view operator[](WordId id) const {
    return {text_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

  void prefetch(uint64_t key) const { __builtin_prefetch(&slots_[key & (slots_.size() - 1)]); }

  // `no_word` if it is not in the list.
  WordId find(uint64_t key) const { return slots_[slot_of(key)].id; }
  WordId find(std::string_view word) const { return find(key_of(word)); }

  // Gives the word the next id, and returns whether it is new. For a repeated word, find() goes on
  // giving the earlier id.
  bool add(std::string_view word) {
    const uint64_t key = key_of(word);
    Slot& slot = slots_[slot_of(key)];
    const bool is_new = slot.id == no_word;
    if (text_.size() + word.size() > most_bytes) throw BadModel{"its words take more than 2 GB"};
    if (is_new) slot = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), size()};
    text_ += word;
    starts_.push_back(static_cast<uint32_t>(text_.size()));
    if (size() > slots_.size() / 4 * 3) grow();
    return is_new;
  }

  // If the word with this id is listed more than once, makes find() return this id for it.
  void prefer(WordId id) { slots_[slot_of(key_of((*this)[id]))].id = id; }

 private:
  static constexpr size_t most_bytes = 0x7fffffff;

  struct Slot {
    uint32_t low = 0, high = 0;  // in halves, so that there is no padding
    WordId id = no_word;

    uint64_t key() const { return uint64_t{high} << 32 | low; }
  };

  static uint64_t mix(uint64_t bits) {
    for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15u;
    return bits ^ bits >> 32;
  }

  size_t slot_of(uint64_t key) const {
    const size_t mask = slots_.size() - 1;
    size_t i = key & mask;
    while (slots_[i].key() != key && slots_[i].id != no_word) i = (i + 1) & mask;
    return i;
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot slot : old) {
      if (slot.id != no_word) slots_[slot_of(slot.key())] = slot;
    }
  }

  std::string text_;
  std::vector<uint32_t> starts_{0};
  std::vector<Slot> slots_ = std::vector<Slot>(16);
};

}  // namespace ctc_op::lm

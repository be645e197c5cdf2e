// Fills an NgramTable. The file's header promises a number of n-grams, but a corrupt header could
// promise far too many, so the memory is not allocated all at once.
#pragma once

#include <algorithm>
#include <array>
#include <new>

#include "../common/interruption.h"
#include "model.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ctc_op::lm {

// The table starts small, grows sixteenfold whenever it is full, and ends at the promised size. So
// after the first allocation its capacity is at most about 16 times the distinct n-grams read so
// far. During the last rehash, the old table adds only a sixteenth to the peak memory.
class TableBuilder {
 public:
  TableBuilder(uint64_t promised, bool has_backoffs)
      : promised_(promised), table_{nullptr, 0, has_backoffs} {
    while (capacity() > first_capacity) shift_ += growth_bits;
    allocate();
  }

  // May be called at most the promised number of times. Of two entries with one key, the first
  // stays.
  void add(uint64_t key, Weights weights, Poller& poller) {
    if (stored_ + waiting_count_ == capacity()) flush();
    if (stored_ == capacity()) grow(poller);
    queue(key, weights, poller);
  }

  void finish(Model& model) {
    flush();
    model.tables.push_back(table_);
    model.memory.push_back(std::move(memory_));
  }

 private:
  static constexpr uint64_t first_capacity = 4096;
  static constexpr int growth_bits = 4;

  struct Waiting {
    uint64_t key, home;
    Weights weights;
  };

  uint64_t capacity() const { return promised_ >> shift_; }

  // Three slots in four are used: 21.3 bytes an n-gram, and 16 in the highest order.
  void allocate() {
    table_.slots = capacity() + capacity() / 3 + 1;
    stored_ = 0;
    memory_.reset(static_cast<std::byte*>(std::calloc(table_.slots, table_.entry_bytes())));
    if (!memory_) throw std::bad_alloc();
    table_.entries = memory_.get();
    ask_for_huge_pages();
  }

  // With small pages, nearly every look-up would also be a TLB miss.
  void ask_for_huge_pages() const {
#ifdef MADV_HUGEPAGE
    constexpr uintptr_t page = 1 << 21;
    const auto first = (reinterpret_cast<uintptr_t>(table_.entries) + page - 1) / page * page;
    const auto last = reinterpret_cast<uintptr_t>(table_.entry(table_.slots)) / page * page;
    if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
  }

  void grow(Poller& poller) {
    const NgramTable old = table_;
    const Memory old_memory = std::move(memory_);
    shift_ -= growth_bits;
    allocate();
    for (uint64_t slot = 0; slot < old.slots; ++slot) {
      if (old.key_at(slot) != 0) queue(old.key_at(slot), old.weights_at(slot), poller);
    }
  }

  // Nearly every store misses the caches, so entries wait in a queue while their slots are
  // prefetched.
  void queue(uint64_t key, Weights weights, Poller& poller) {
    // Each of the first stores into a new table may make the kernel zero a huge page, so they are
    // reported to the poller as far more work.
    poller.count(stored_ < first_capacity ? 10'000 : 50);
    if (waiting_count_ == waiting_.size()) flush();
    const uint64_t home = table_.home(key);
    __builtin_prefetch(table_.entry(home), 1);
    waiting_[waiting_count_++] = {key, home, weights};
  }

  void flush() {
    for (size_t i = 0; i < waiting_count_; ++i) {
      const Waiting& entry = waiting_[i];
      const uint64_t slot = table_.probe(entry.key, entry.home);
      if (table_.key_at(slot) != 0) continue;
      ++stored_;
      std::byte* to = memory_.get() + slot * table_.entry_bytes();
      std::memcpy(to, &entry.key, 8);
      std::memcpy(to + 8, &entry.weights.probability, 4);
      if (table_.has_backoffs) std::memcpy(to + 12, &entry.weights.backoff, 4);
    }
    waiting_count_ = 0;
  }

  const uint64_t promised_;
  uint64_t stored_ = 0;
  int shift_ = 0;  // the capacity is promised_ >> shift_
  NgramTable table_;
  Memory memory_;
  std::array<Waiting, 32> waiting_;
  size_t waiting_count_ = 0;
};

}  // namespace ctc_op::lm

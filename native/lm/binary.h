// What KenLM's binaries share, in format version 5. They are little-endian, and have in this order:
//
//   88 bytes of magic, whose text ends in the format's version
//   the order (u8), multiplier (f32), type (i32), has-words (u8) and the type's own version (u32),
//     each in 4 bytes
//   each order's count (u64), and 4 bytes of padding
//   a body that depends on the type: see probing.cpp and trie_file.cpp
//   the words in the order of their ids, each ended by a zero byte
#pragma once

#include "../common/interruption.h"
#include "model.h"

namespace ctc_op::lm {

// Reads a model from the bytes of a whole file. If the model points_into_file(), `bytes` must
// outlive it.
Model read_binary(const std::byte* bytes, size_t size, Poller& poller);

// Validates a file while it is still being read into memory, so that a corrupt one is refused
// early. `bytes` holds its first `size` bytes, and `most_bytes` is an upper bound on its full size.
// Returns the size at which to call this again, if the file is that long.
uint64_t check_start_of_binary(const std::byte* bytes, size_t size, uint64_t most_bytes);

// The rest is for the readers of the bodies.

struct Header {
  uint32_t type, type_version;
  float multiplier;  // a probing table's slots for each of its entries
  std::vector<uint64_t> counts;
};

struct Truncated : BadModel {
  uint64_t needed_size;
};

// A cursor that returns consecutive byte ranges of the file. It throws Truncated if a range would
// reach past the end.
class Parts {
 public:
  Parts(const std::byte* bytes, size_t size) : bytes_(bytes), size_(size) {}

  // The size must be below 2^63, which the limit on counts ensures.
  const std::byte* take(uint64_t size, const std::string& name) {
    if (size > size_ - taken_) {
      throw Truncated{{"it ends at byte " + std::to_string(size_) + ", within " + name +
                       ": it is truncated, or its header is corrupt"},
                      taken_ + size};
    }
    taken_ += size;
    return bytes_ + taken_ - size;
  }

  size_t taken() const { return taken_; }

 private:
  const std::byte* const bytes_;
  const size_t size_;
  size_t taken_ = 0;
};

// A body whose parts have been found in the file, but not yet read.
struct Body {
  virtual ~Body() = default;

  // Adds the unigrams and tables to a model that has its counts and words.
  virtual void read(Model& model, Poller& poller) = 0;

  uint64_t fewest_words, most_words;  // bounds on the length of the file's list of words
};

std::unique_ptr<Body> find_probing_body(const Header& header, Parts& parts);
std::unique_ptr<Body> find_trie_body(const Header& header, Parts& parts);

}  // namespace ctc_op::lm

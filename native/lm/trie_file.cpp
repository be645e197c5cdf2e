// The body of KenLM's trie binaries. It is walked once into our own tables, so that one lookup
// serves every kind of file.
//
// Type 2 is the plain trie. Type 3 quantises the weights, 4 compresses the pointers, and 5 does
// both. The body has these parts, with no padding between them:
//
//   a number h (u64), and space for count hashes (u64), where count is the number of unigrams;
//     the first h are the hashes of all words except <unk>
//   in types 3 and 5: a version (u8), the bits of a probability (u8) and of a back-off (u8), in 8
//     bytes; then for each order from 2, a Codebook of probabilities and one of back-offs
//   count + 2 unigrams by id, each with its Weights and a pointer (u64)
//   for each order from 2: in types 4 and 5, the high bits of its Pointers; then its records
//
// The highest order has no back-offs and no pointers.
//
// The trie spells an n-gram backwards: "a b c" is the child "a" of the child "b" of the unigram
// "c". The children of an entry are the next order's records from its pointer up to the following
// entry's, so each order ends in a spare entry. Siblings are sorted by word.
//
// So an n-gram needs its suffix. If pruning removed that, KenLM made one up, with the probability
// that backing off gives. Such a record looks like any other, and is read like any other.
#include <utility>

#include "binary.h"
#include "table_builder.h"

namespace ctc_op::lm {
namespace {

using std::to_string;

unsigned bit_length(uint64_t number) {
  return number ? 64 - static_cast<unsigned>(__builtin_clzll(number)) : 0;
}

// Reads fields of up to 57 bits that lie end to end, low bit first. It loads 8 bytes at a time, for
// which the file has padding.
class BitReader {
 public:
  explicit BitReader(const std::byte* bytes = nullptr) : bytes_(bytes) {}

  uint64_t take(unsigned bits) {
    const uint64_t loaded = read_unaligned<uint64_t>(bytes_ + position_ / 8) >> position_ % 8;
    position_ += bits;
    return loaded & ((uint64_t{1} << bits) - 1);
  }

 private:
  const std::byte* bytes_;
  uint64_t position_ = 0;
};

// Decodes a weight from a field of `bits` bits. If the weights are quantised, the field is an index
// into a table of floats. Otherwise it holds the float's own bits. A field of 31 bits omits the
// sign bit, and the float is then negative.
struct Codebook {
  unsigned bits;
  const std::byte* table = nullptr;

  float take(BitReader& fields) const {
    const auto field = static_cast<uint32_t>(fields.take(bits));
    if (table) return read_unaligned<float>(table + sizeof(float) * field);
    const uint32_t with_sign = bits == 31 ? field | 1u << 31 : field;
    return read_unaligned<float>(reinterpret_cast<const std::byte*>(&with_sign));
  }
};

// Reads the child pointers of one order, in sequence. Pointers never decrease, so a compressed file
// keeps only their low bits in the records. The high bits come from a separate list, whose entry h
// is the index of the first record whose high bits are at least h.
class Pointers {
 public:
  // The pointers range from 0 to `last`.
  explicit Pointers(uint64_t last = 0) : last_(last), low_bits_(bit_length(last)) {}

  // Locates the list of high bits. Its part of the file starts with a version (u8) and a limit on
  // the number of high bits (u8). The list (u64) starts 8 bytes after the part's first
  // 8-byte-aligned offset. With that header and padding, the part is always 15 bytes longer than
  // the list.
  void find_high_bits(Parts& parts, uint64_t records, const std::string& name) {
    const size_t padding = (8 - parts.taken() % 8) % 8;
    const std::byte* start = parts.take(15, name);
    if (read_unaligned<uint8_t>(start) != 0) {
      throw BadModel{"the pointers of " + name + " are corrupt, or of an unknown version"};
    }
    low_bits_ -= best_high_bits(read_unaligned<uint8_t>(start + 1), records);
    list_ = start + padding + 8;
    list_size_ = (last_ >> low_bits_) + 1;
    parts.take(8 * list_size_, name);
  }

  unsigned low_bits() const { return low_bits_; }

  uint64_t take(BitReader& fields) {
    while (high_ + 1 < list_size_ && read_unaligned<uint64_t>(list_ + 8 * (high_ + 1)) <= record_) {
      ++high_;
    }
    ++record_;
    return high_ << low_bits_ | fields.take(low_bits_);
  }

 private:
  // The file does not say how many high bits were moved to the list, so this repeats KenLM's
  // choice: the number that saves the most space, and the smallest such number if several tie.
  unsigned best_high_bits(unsigned limit, uint64_t records) const {
    const auto added_bits = [&](unsigned high) {
      return static_cast<int64_t>(64 * (last_ >> (low_bits_ - high)) - high * records);
    };
    unsigned best = 0;
    for (unsigned high = 1; high <= std::min(limit, low_bits_); ++high) {
      if (added_bits(high) < added_bits(best)) best = high;
    }
    return best;
  }

  uint64_t last_;
  unsigned low_bits_;
  const std::byte* list_ = nullptr;
  uint64_t list_size_ = 0, record_ = 0, high_ = 0;
};

struct Record {
  uint64_t word;
  Weights weights;
  uint64_t first_child;
};

// Reads the records of one order (2 or higher), in sequence.
struct Records {
  unsigned word_bits;
  Codebook probabilities, backoffs;  // the highest order's back-offs and pointers have no bits
  Pointers pointers{};
  BitReader fields{};

  unsigned bits() const {
    return word_bits + probabilities.bits + backoffs.bits + pointers.low_bits();
  }

  Record take() {
    Record record{fields.take(word_bits), {}, 0};
    const bool is_backoff_first = probabilities.table != nullptr;
    if (is_backoff_first) record.weights.backoff = backoffs.take(fields);
    record.weights.probability = probabilities.take(fields);
    if (!is_backoff_first) record.weights.backoff = backoffs.take(fields);
    record.first_child = pointers.take(fields);
    return record;
  }
};

class TrieBody : public Body {
 public:
  TrieBody(const Header& header, Parts& parts) : counts_(header.counts) {
    if (header.type_version != 1) {
      throw BadModel{"the trie's version is " + to_string(header.type_version) +
                     ", and only 1 can be read"};
    }
    if (counts_.size() < 2) throw BadModel{"the header is corrupt: a trie has no order below 2"};
    // The count is too high if the ARPA file had both <unk> and <UNK>.
    const auto hashed = read_unaligned<uint64_t>(parts.take(8, "the index of words"));
    if (hashed >= counts_[0]) throw BadModel{"the index of words is corrupt"};
    fewest_words = most_words = hashed + 1;
    parts.take(8 * counts_[0], "the index of words");

    for (size_t order = 2; order <= counts_.size(); ++order) {
      orders_.push_back({{bit_length(counts_[0]), {31}, {is_highest(order) ? 0u : 32u}}});
    }
    if (header.type == 3 || header.type == 5) find_codebooks(parts);
    unigrams_ = parts.take(unigram_bytes * (counts_[0] + 2), "the 1-grams");
    for (size_t order = 2; order <= counts_.size(); ++order) {
      find_records(parts, order, header.type == 4 || header.type == 5);
    }
  }

  // A depth-first walk meets the records of each order in the order in which they are stored.
  void read(Model& model, Poller& poller) override {
    for (size_t order = 2; order <= counts_.size(); ++order) {
      tables_.emplace_back(counts_[order - 1], !is_highest(order));
      at(order).next = at(order).records.take();
      if (at(order).next.first_child != 0) throw corrupt_table(order);
    }
    if (first_child_of_unigram(0) != 0) throw corrupt_table(1);
    for (WordId id = 0; id < counts_[0]; ++id) {
      const uint64_t end = first_child_of_unigram(id + 1);
      if (id < most_words) {
        model.unigrams.push_back(checked(read_unaligned<Weights>(unigram(id)), 1));
        // A word that was listed twice, such as </s>, has two ids, and the longer n-grams may use
        // either. Make look-ups return the id that has children.
        if (end > at(2).read) model.words.prefer(id);
      }
      read_children(id, 2, end, poller);
    }
    for (size_t order = 2; order <= counts_.size(); ++order) {
      if (at(order).read != counts_[order - 1]) throw corrupt_table(order - 1);
      tables_[order - 2].finish(model);
    }
  }

 private:
  static constexpr size_t unigram_bytes = 16;

  struct Order {
    Records records;
    Record next{};  // read ahead, since its pointer is where the previous record's children end
    uint64_t read = 0;
  };

  Order& at(size_t order) { return orders_[order - 2]; }
  bool is_highest(size_t order) const { return order == counts_.size(); }
  const std::byte* unigram(size_t id) const { return unigrams_ + unigram_bytes * id; }

  uint64_t first_child_of_unigram(size_t id) const {
    return read_unaligned<uint64_t>(unigram(id) + sizeof(Weights));
  }

  void find_codebooks(Parts& parts) {
    const std::string name = "the quantised weights";
    const std::byte* start = parts.take(8, name);
    if (read_unaligned<uint8_t>(start) != 2) {
      throw BadModel{name + " are corrupt, or of an unknown version"};
    }
    const auto find = [&](const std::byte* width) {
      const unsigned bits = read_unaligned<uint8_t>(width);
      if (bits < 1 || bits > 25) {
        throw BadModel{name + " have " + to_string(bits) + " bits, outside 1 to 25"};
      }
      return Codebook{bits, parts.take(sizeof(float) << bits, name)};
    };
    for (size_t order = 2; order <= counts_.size(); ++order) {
      at(order).records.probabilities = find(start + 1);
      if (!is_highest(order)) at(order).records.backoffs = find(start + 2);
    }
  }

  void find_records(Parts& parts, size_t order, bool has_compressed_pointers) {
    const std::string name = "the " + ngrams_of(order);
    const uint64_t stored = counts_[order - 1] + 1;
    Records& records = at(order).records;
    if (!is_highest(order)) {
      records.pointers = Pointers(counts_[order]);
      if (has_compressed_pointers) records.pointers.find_high_bits(parts, stored, name);
    }
    records.fields = BitReader(parts.take((stored * records.bits() + 7) / 8 + 8, name));
  }

  // Reads the records of `order` up to `end`, which are the children of the n-gram with this key.
  void read_children(uint64_t parent_key, size_t order, uint64_t end, Poller& poller) {
    Order& own = at(order);
    if (end < own.read || end > counts_[order - 1]) throw corrupt_table(order - 1);
    poller.count(50);
    for (uint64_t least_word = 0; own.read < end; ++own.read) {
      const Record record = std::exchange(own.next, own.records.take());
      if (record.word < least_word || record.word >= most_words) throw corrupt_table(order);
      least_word = record.word + 1;
      const uint64_t key = key_with_earlier(parent_key, static_cast<WordId>(record.word));
      tables_[order - 2].add(key, checked(record.weights, order), poller);
      if (!is_highest(order)) read_children(key, order + 1, own.next.first_child, poller);
    }
  }

  const std::vector<uint64_t> counts_;
  const std::byte* unigrams_;
  std::vector<Order> orders_;         // from 2
  std::vector<TableBuilder> tables_;  // likewise
};

}  // namespace

std::unique_ptr<Body> find_trie_body(const Header& header, Parts& parts) {
  return std::make_unique<TrieBody>(header, parts);
}

}  // namespace ctc_op::lm

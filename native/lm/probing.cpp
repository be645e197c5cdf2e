// The body of KenLM's probing binary, whose tables are used where they lie. It has in this order:
//
//   4 bytes, the number of words (u32), and a table of 12-byte entries that hashes them
//   count + 1 unigrams by id
//   an NgramTable for each higher order
#include "binary.h"

namespace ctc_op::lm {
namespace {

// Checks only the table's first slots. That detects a header that does not match its tables, and
// widespread damage, while touching just a few pages of a mapped file.
void check_sample(const NgramTable& table, size_t order, uint64_t count) {
  const uint64_t sample = std::min<uint64_t>(table.slots, 4096);
  uint64_t run = 0;
  bool has_empty = false, has_entry = false;
  for (uint64_t slot = 0; slot < sample; ++slot) {
    const uint64_t key = table.key_at(slot);
    if (key == 0) {
      has_empty = true;
      run = 0;
      continue;
    }
    has_entry = true;
    checked(table.weights_at(slot), order);
    // With linear probing, an entry lies at or after its home slot, with no empty slot between.
    if (has_empty && slot - table.home(key) > run) throw corrupt_table(order);
    ++run;
  }
  const bool is_sparse = count <= table.slots - table.slots / 8;
  if ((!has_empty && is_sparse) || (!has_entry && count > 0)) throw corrupt_table(order);
}

class ProbingBody : public Body {
 public:
  ProbingBody(const Header& header, Parts& parts) {
    if (!(header.multiplier >= 1 && header.multiplier <= 1024)) {
      throw BadModel{"the header is corrupt: its tables' multiplier is outside 1 to 1024"};
    }
    const auto slots = [&](size_t order) {
      const uint64_t count = header.counts[order - 1];
      const float scaled = header.multiplier * static_cast<float>(count);
      return std::max(count + 1, static_cast<uint64_t>(scaled));
    };
    // The header's count of unigrams is copied from the ARPA file. It is one too low if that file
    // had no <unk>, and too high if the file had both <unk> and <UNK>. In the second case, the size
    // of KenLM's own index of words gives the true number.
    const uint64_t indexed = read_unaligned<uint32_t>(parts.take(8, "the index of words") + 4);
    fewest_words = indexed > 0 ? std::min(indexed, header.counts[0]) : header.counts[0];
    most_words = header.counts[0] + 1;
    parts.take(12 * slots(1), "the index of words");
    unigrams_ = parts.take(most_words * sizeof(Weights), "the 1-grams");
    for (size_t order = 2; order <= header.counts.size(); ++order) {
      NgramTable table{nullptr, slots(order), order < header.counts.size(), true};
      table.entries = parts.take(table.slots * table.entry_bytes(), "the " + ngrams_of(order));
      tables_.push_back(table);
    }
  }

  void read(Model& model, Poller&) override {
    for (size_t i = 0; i < tables_.size(); ++i)
      check_sample(tables_[i], i + 2, model.counts[i + 1]);
    model.tables = tables_;
    for (WordId id = 0; id < model.words.size(); ++id) {
      const auto [flagged, backoff] = read_unaligned<Weights>(unigrams_ + id * sizeof(Weights));
      model.unigrams.push_back(checked({-std::fabs(flagged), backoff}, 1));
    }
  }

 private:
  const std::byte* unigrams_;
  std::vector<NgramTable> tables_;
};

}  // namespace

std::unique_ptr<Body> find_probing_body(const Header& header, Parts& parts) {
  return std::make_unique<ProbingBody>(header, parts);
}

}  // namespace ctc_op::lm

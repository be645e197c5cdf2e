// Reads an ARPA file from pieces of any size, so that the caller can decompress and show progress.
#pragma once

#include <optional>

#include "table_builder.h"

namespace ctc_op::lm {

class ArpaReader {
 public:
  // `most_bytes` is an upper bound on the size of the text. A header whose counts could not fit in
  // that size is refused.
  explicit ArpaReader(uint64_t most_bytes);

  // Once feed() or finish() has thrown, the reader must not be used again.
  void feed(std::string_view text, Poller& poller);
  Model finish(Poller& poller);

 private:
  enum class Part { preamble, counts, ngrams, end };

  struct Word {
    std::string_view text;
    uint64_t key;
  };

  void read_line(std::string_view line, Poller& poller);
  void read_preamble(std::string_view line);
  void read_count(std::string_view line);
  void read_heading(std::string_view line);
  void read_ngram(std::string_view line, Poller& poller);
  void add_unigram(std::string_view word, Weights weights);
  WordId id_of(const Word& word) const;
  float number(std::string_view field, const char* name) const;
  std::string section() const;
  [[noreturn]] void refuse(const std::string& cause) const;

  const uint64_t most_bytes_;
  Model model_;
  Part part_ = Part::preamble;
  size_t order_ = 0;  // of the section being read
  uint64_t line_number_ = 0, read_in_section_ = 0, preamble_bytes_ = 0;
  std::string unfinished_line_;
  std::optional<TableBuilder> table_;
  Word words_[CTC_OP_MAX_ORDER];  // of the line at hand
};

}  // namespace ctc_op::lm

// All that a search needs and never changes. Threads share one.
#pragma once

#include <optional>

#include "hotwords.h"
#include "pattern.h"
#include "word_index.h"

namespace ctc_op::decode {

class Decoder {
 public:
  // The model may be null. Only a model of words has an index. Both must outlive this.
  Decoder(const ctc_op_decoder_options& given, const Model* given_model, const Trie* given_index,
          Poller& poller);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const Piece& piece(int32_t label) const { return pieces_[label]; }

  // lm_weight * ln P. A probability of 0 counts as 10^-1000, so a model alone forbids nothing.
  double weighted(double log_p) const { return options.lm_weight * std::max(log_p, -1000 * ln_10); }

  // Whether a word that the model lacks costs so much that it is as good as forbidden.
  bool avoids_unknown_words() const { return avoids_unknown_words_; }

  // Whether the likeliest classes of a frame may all be forbidden.
  bool is_constrained() const { return lexicon || pattern || avoids_unknown_words_; }

  const ctc_op_decoder_options options;  // its pointers do not outlast the constructor
  const Model* const model;
  const Trie* const index;
  std::vector<std::vector<WordId>> model_tokens;  // of each piece, for a model of tokens
  std::optional<Hotwords> hotwords;
  std::optional<Trie> lexicon;
  std::optional<Pattern> pattern;

 private:
  const Pieces pieces_;
  bool avoids_unknown_words_ = false;
};

}  // namespace ctc_op::decode

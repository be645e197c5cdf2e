// All that a search needs and never changes. Threads share one.
#pragma once

#include <optional>

#include "class_groups.h"
#include "terms/hotwords.h"
#include "terms/pattern.h"
#include "word_index.h"

namespace ctc_op::decode {

// The prefixes that a new search has capacity for. Growing its lists from nothing would take a few
// per cent of the time of a short utterance.
inline constexpr size_t initial_capacity = 256;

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

  // Whether some term scores words, and the tokens alone do not show where those begin and end.
  bool needs_segmentation() const { return needs_segmentation_; }

  // The most classes of a frame that are tried, among those that no constraint tells apart. Even a
  // narrow beam tries enough of them for the language model to choose from.
  size_t most_candidates() const {
    return static_cast<size_t>(std::max(options.beam_width + 1, 64));
  }

  const ctc_op_decoder_options options;  // its pointers do not outlast the constructor
  const Characters characters;
  const Model* const model;
  const Trie* const index;
  std::vector<std::vector<WordId>> model_tokens;  // of each piece, for a model of tokens
  std::optional<Hotwords> hotwords;
  std::optional<Trie> hotword_words;  // each word of each hotword, which a model need not know
  std::optional<Trie> lexicon;
  std::optional<Pattern> pattern;
  ClassGroups class_groups;  // only under a constraint

 private:
  void add_hotwords(const ctc_op_decoder_options& given, Poller& poller);

  const Pieces pieces_;
  bool avoids_unknown_words_ = false, needs_segmentation_ = false;
};

}  // namespace ctc_op::decode

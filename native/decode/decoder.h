// The immutable part of a search: options, vocabulary, model, hotwords and constraints. Threads can
// share one Decoder.
#pragma once

#include <optional>

#include "class_groups.h"
#include "terms/hotwords.h"
#include "terms/pattern.h"
#include "word_index.h"

namespace ctc_op::decode {

// The number of prefixes for which a new search reserves memory. Growing its vectors from empty
// would take a few per cent of the time of a short utterance.
inline constexpr size_t initial_capacity = 256;

class Decoder {
 public:
  // The model may be null. `given_index` is the trie of its words (see word_index.h), and is null
  // unless it is a model of words. Both must outlive the decoder.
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

  // The most candidates that a frame keeps, or under a constraint the most that it keeps of each
  // group of alike classes. It is at least 64, so that the language model has a choice even with a
  // narrow beam.
  size_t most_candidates() const {
    return static_cast<size_t>(std::max(options.beam_width + 1, 64));
  }

  const ctc_op_decoder_options options;  // its pointers are valid only during the constructor
  const Characters characters;
  const Model* const model;
  const Trie* const index;
  std::vector<std::vector<WordId>> model_tokens;  // for a model of tokens: each piece's token ids
  std::optional<Hotwords> hotwords;
  std::optional<Trie> hotword_words;  // the hotwords' separate words, which the model may lack
  std::optional<Trie> lexicon;
  std::optional<Pattern> pattern;
  ClassGroups class_groups;  // only under a constraint

 private:
  void add_hotwords(const ctc_op_decoder_options& given, Poller& poller);

  const Pieces pieces_;
  bool avoids_unknown_words_ = false, needs_segmentation_ = false;
};

}  // namespace ctc_op::decode

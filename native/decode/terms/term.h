// The interface of whatever scores or forbids a prefix.
//
// The objective is the CTC score plus a sum of terms: a language model's, the hotwords' and each
// constraint's. A term follows a text as it is spelled, in a small `State` that each prefix holds.
// A term derives from Term, defines `State start()` and `state_hash`, and redefines any of the
// other functions whose default does not suit it. Scorer adds the terms up, and the search knows
// only Scorer.
#pragma once

#include <cmath>

#include "../text.h"

namespace ctc_op::decode {

// Scores are in nats. A prefix that gets this score is dropped.
inline constexpr double forbidden = -INFINITY;

// The last word of a prefix, which is open until a word boundary follows it.
struct OpenWord {
  uint32_t letters;  // 0 if it has only punctuation, or there is no open word
  bool exists;
  // Whether it has a letter of a kind that the language model covers. A model of English words
  // cannot judge a number or a Chinese word, so such words get neither a model score nor the word
  // bonus.
  bool is_scored;

  OpenWord with(const Piece& piece) const {
    return {letters + piece.letters, exists || !piece.written.text.empty(),
            is_scored || piece.is_scored};
  }

  // A word earns its bonus with its first scored letter, so that punctuation alone earns none.
  bool earns_bonus_with(const Piece& piece) const { return !is_scored && piece.is_scored; }

  uint32_t hash() const { return exists + (letters > 0) + is_scored; }
};

template <class State>
struct Term {
  // `append` and `end_word` update the state, and return the amount to add to the score. `word` is
  // the open word as it was before the call. An open word ends at a word boundary, and at the end
  // of the text.
  static double append(State&, const Piece&, OpenWord /*word*/) { return 0; }
  static double end_word(State&, OpenWord /*word*/) { return 0; }

  // The amount to add to the score if the text ends here. Its last word has already been ended.
  static double end_text(const State&) { return 0; }

  // The look-ahead score: an estimate of what the open word will add when it ends. It lets the
  // search compare a prefix in the middle of a word with one at a word's end, and is not part of
  // any final score.
  static double look_ahead(const State&, OpenWord) { return 0; }

  // The part of the look-ahead that is the bonus of an unfinished hotword, and may never be earned.
  static double partial_bonus(const State&) { return 0; }

  // 0 if the term allows the text to end here. Otherwise a positive measure of how much is missing,
  // which falls as the text gets closer to an allowed one. See reserve.cpp for its use.
  static uint32_t distance_to_end(const State&, OpenWord) { return 0; }

  // Prefixes with equal state hashes can be recombined. So the hash covers the parts of the state
  // that can affect the score of further labels, and nothing else.
  static uint64_t state_hash(const State&, OpenWord) = delete;
};

}  // namespace ctc_op::decode

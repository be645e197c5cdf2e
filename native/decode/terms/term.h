// The interface of whatever scores or forbids a prefix.
//
// The objective is the CTC score plus a sum of terms: a language model's, the hotwords' and each
// constraint's. A term follows a text as it is spelled, in a small `State` that each prefix holds.
// It derives from Term, defines `State start()`, and replaces what it needs of the rest. Scorer
// adds the terms up, and the search knows only Scorer.
#pragma once

#include <cmath>

#include "../text.h"

namespace ctc_op::decode {

// Scores are in nats. A prefix that gets this one is dropped.
inline constexpr double forbidden = -INFINITY;

// The last word of a prefix, which is open until a word boundary follows it.
struct OpenWord {
  uint32_t letters;  // 0 if it has only punctuation, or there is no open word
  bool exists;
  // Whether it has a letter of a kind that the language model knows. A model of English words has
  // no opinion on a number or a Chinese word, so those get neither its score nor the word bonus.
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
  // These two move the state on, and return what that adds to the score. `word` is as it was
  // before the call. An open word ends at a word boundary, and at the end of the text.
  static double append(State&, const Piece&, OpenWord /*word*/) { return 0; }
  static double end_word(State&, OpenWord /*word*/) { return 0; }

  // What it adds if the text ends here, after the end of its last word.
  static double end_text(const State&) { return 0; }

  // An estimate of what the open word will add. It lets the search compare a prefix in the middle
  // of a word with one at a word's end, and is in no final score.
  static double look_ahead(const State&, OpenWord) { return 0; }

  // The part of the look-ahead that is the bonus of an unfinished hotword, and may never be earned.
  static double partial_bonus(const State&) { return 0; }

  // How far the text is from one that the term allows to end: 0 if it may end here, and less with
  // each step towards that.
  static uint32_t distance_to_end(const State&, OpenWord) { return 0; }

  // Equal for two states if any further labels would add the same to both.
  static uint64_t state_hash(const State&, OpenWord) = delete;
};

}  // namespace ctc_op::decode

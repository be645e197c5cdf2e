// The interface of whatever scores or forbids a prefix.
//
// The objective is the CTC score plus a sum of terms: a language model's, the hotwords' and each
// constraint's. A term follows a text as it is spelled, in a small `State` that each prefix holds.
// It derives from Term, defines `State start()`, and replaces what it needs of the rest. Scorer
// adds the terms up, and the search knows only Scorer.
#pragma once

#include <cmath>

#include "text.h"

namespace ctc_op::decode {

// Scores are in nats. A prefix that gets this one is dropped.
inline constexpr double forbidden = -INFINITY;

// The last word of a prefix. It is open until a label begins another.
struct OpenWord {
  uint32_t letters;  // 0 if it has only punctuation marks, or there is no open word
  bool exists;
};

template <class State>
struct Term {
  // These two move the state on, and return what that adds to the score. `word` is as it was
  // before. An open word ends before a piece that begins a word, and at the end of the text.
  static double append(State&, const Piece&, OpenWord /*word*/) { return 0; }
  static double end_word(State&, OpenWord /*word*/) { return 0; }

  // What it adds if the text ends here, after the end of its last word.
  static double end_text(const State&) { return 0; }

  // An estimate of what the open word will add. It steers the search, and is in no final score.
  static double guess(const State&, OpenWord) { return 0; }

  // The part of the guess that is a bonus which the text may never earn.
  static double loan(const State&) { return 0; }

  // How far the text is from one that may end: 0 if it may, and less with each step towards one.
  static uint32_t distance_to_end(const State&, OpenWord) { return 0; }

  // A key that is equal for two states if any further labels would add the same to both.
  static uint64_t future(const State&, OpenWord) = delete;
};

}  // namespace ctc_op::decode

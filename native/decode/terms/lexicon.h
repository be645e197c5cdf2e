// The constraint that every word is in the lexicon. Hyphenated compounds of its words are handled
// by SegmentationTerm.
#pragma once

#include "spelling.h"

namespace ctc_op::decode {

class LexiconTerm : public Term<Spelling> {
 public:
  using State = Spelling;

  LexiconTerm(const Trie& words, bool is_widened) : words_(words), is_widened_(is_widened) {}

  static State start() { return Spelling::at(Trie::root); }

  double append(State& state, const Piece& piece, OpenWord word) const {
    state.append(words_, piece.written, word);
    return state.is_alive() ? 0 : forbidden;
  }

  double end_word(State& state, OpenWord) const {
    return is_listed(std::exchange(state, start())) ? 0 : forbidden;
  }

  uint32_t distance_to_end(const State& state, OpenWord word) const {
    return word.exists ? distance_to_word(state, words_, is_widened_) : 0;
  }

  static uint64_t state_hash(const State& state, OpenWord) { return state.hash(); }

  bool is_listed(const State& state) const { return state.word(words_) != Trie::nowhere; }

 private:
  const Trie& words_;
  const bool is_widened_;
};

}  // namespace ctc_op::decode

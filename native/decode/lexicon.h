// The constraint that every word is one of a list.
#pragma once

#include "spelling.h"

namespace ctc_op::decode {

class LexiconTerm : public Term<Spelling> {
 public:
  using State = Spelling;

  explicit LexiconTerm(const Trie& words) : words_(words) {}

  static State start() { return Spelling::at(Trie::root); }

  double append(State& state, const Piece& piece, OpenWord word) const {
    state.append(words_, piece, word);
    return state.is_alive() ? 0 : forbidden;
  }

  double end_word(State& state, OpenWord) const {
    return std::exchange(state, start()).word(words_) != Trie::nowhere ? 0 : forbidden;
  }

  uint32_t distance_to_end(const State& state, OpenWord word) const {
    return word.exists && state.word(words_) == Trie::nowhere;
  }

  static uint64_t future(const State& state, OpenWord) { return state.key(); }

 private:
  const Trie& words_;
};

}  // namespace ctc_op::decode

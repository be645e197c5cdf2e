// Finds hotwords and phrases in a text as it is spelled (Aho and Corasick, 1975).
//
// A node is the longest end of the text that starts at a word's start and may still become a
// phrase, or one of a phrase's words. If there is none, it is `nowhere` until the next word.
#pragma once

#include <algorithm>

#include "spelling.h"

namespace ctc_op::decode {

class Hotwords {
 public:
  using Node = Trie::Node;

  Hotwords(const std::vector<std::string_view>& phrases, const double* bonuses, Poller& poller);

  Node follow(Node node, std::string_view text) const {
    for (size_t i = 0; i < text.size() && node != Trie::nowhere; ++i) node = step(node, text[i]);
    return node;
  }

  Node end_word(Node node) const {
    node = step(node, ' ');
    return node == Trie::nowhere ? Trie::root : node;
  }

  // If the word ends here: whether any phrase has it, and what the phrases that end with it earn.
  bool is_word(Node node) const { return node != Trie::nowhere && facts_[node].is_word; }
  double bonus(Node node) const { return node == Trie::nowhere ? 0 : facts_[node].bonus; }

  // The part of a bonus that is lent to a phrase under way, so that the search keeps it.
  double loan(Node node) const { return node == Trie::nowhere ? 0 : facts_[node].loan; }

 private:
  struct Facts {
    Node fallback = Trie::nowhere;  // the next shorter end of the text that is a node
    bool is_word = false;
    double bonus = 0, loan = 0;
  };

  Node step(Node node, char byte) const {
    for (; node != Trie::nowhere; node = facts_[node].fallback) {
      if (const Node next = trie_.child(node, byte); next != Trie::nowhere) return next;
    }
    return Trie::nowhere;
  }

  const Trie trie_;
  std::vector<Facts> facts_;
};

class HotwordTerm : public Term<Spelling> {
 public:
  using State = Spelling;

  explicit HotwordTerm(const Hotwords& hotwords) : hotwords_(hotwords) {}

  static State start() { return Spelling::at(Trie::root); }

  double append(State& state, const Piece& piece, OpenWord word) const {
    state.append(hotwords_, *piece.plain, word);
    return 0;
  }

  double end_word(State& state, OpenWord word) const {
    const Trie::Node found = state.word(hotwords_);
    // A phrase goes on across marks that stand alone.
    const bool is_no_word = found == Trie::nowhere && word.letters == 0;
    state = Spelling::at(is_no_word ? state.bare : hotwords_.end_word(found));
    return hotwords_.bonus(found);
  }

  double guess(const State& state, OpenWord) const { return loan(state); }

  double loan(const State& state) const {
    return std::max({hotwords_.loan(state.whole), hotwords_.loan(state.bare),
                     hotwords_.loan(state.before_marks)});
  }

  static uint64_t future(const State& state, OpenWord) { return state.key(); }

 private:
  const Hotwords& hotwords_;
};

}  // namespace ctc_op::decode

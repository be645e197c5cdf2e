// Finds hotwords and phrases in a text as it is spelled (Aho and Corasick, 1975).
//
// The state is the longest suffix of the text that starts at the start of a word, and is a prefix
// of some phrase or of one of a phrase's words. If there is none, it is `nowhere` until the next
// word.
#pragma once

#include <algorithm>

#include "spelling.h"

namespace ctc_op::decode {

class Hotwords {
 public:
  using Node = Trie::Node;

  Hotwords(const std::vector<std::string>& phrases, const double* bonuses, Poller& poller);

  Node follow(Node node, std::string_view text) const {
    for (size_t i = 0; i < text.size() && node != Trie::nowhere; ++i) node = step(node, text[i]);
    return node;
  }

  Node end_word(Node node) const {
    node = step(node, ' ');
    return node == Trie::nowhere ? Trie::root : node;
  }

  // For a word that ends at this node: whether it is a word of any phrase, and the total bonus of
  // the phrases that it completes.
  bool is_word(Node node) const { return node != Trie::nowhere && properties_[node].is_word; }
  double bonus(Node node) const { return node == Trie::nowhere ? 0 : properties_[node].bonus; }

  // An unfinished phrase gets a share of its bonus as look-ahead, so that the search keeps it.
  double partial_bonus(Node node) const {
    return node == Trie::nowhere ? 0 : properties_[node].partial_bonus;
  }

 private:
  struct Properties {
    Node fallback = Trie::nowhere;  // the failure link: the next shorter suffix that is a node
    bool is_word = false;
    double bonus = 0, partial_bonus = 0;
  };

  Node step(Node node, char byte) const {
    for (; node != Trie::nowhere; node = properties_[node].fallback) {
      if (const Node next = trie_.child(node, byte); next != Trie::nowhere) return next;
    }
    return Trie::nowhere;
  }

  const Trie trie_;
  std::vector<Properties> properties_;
};

class HotwordTerm : public Term<Spelling> {
 public:
  using State = Spelling;

  explicit HotwordTerm(const Hotwords& hotwords) : hotwords_(hotwords) {}

  static State start() { return Spelling::at(Trie::root); }

  double append(State& state, const Piece& piece, OpenWord word) const {
    state.append(hotwords_, piece.in_hotwords, word);
    return 0;
  }

  double end_word(State& state, OpenWord word) const {
    const Trie::Node found = state.word(hotwords_);
    // Punctuation that stands alone between two words does not interrupt a phrase.
    const bool is_no_word = found == Trie::nowhere && word.letters == 0;
    state = Spelling::at(is_no_word ? state.bare : hotwords_.end_word(found));
    return hotwords_.bonus(found);
  }

  double look_ahead(const State& state, OpenWord) const { return partial_bonus(state); }

  double partial_bonus(const State& state) const {
    return std::max({hotwords_.partial_bonus(state.whole), hotwords_.partial_bonus(state.bare),
                     hotwords_.partial_bonus(state.before_punctuation)});
  }

  static uint64_t state_hash(const State& state, OpenWord) { return state.hash(); }

 private:
  const Hotwords& hotwords_;
};

}  // namespace ctc_op::decode

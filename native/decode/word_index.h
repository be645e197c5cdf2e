// A model's words by their spelling. It needs no vocabulary, so all decoders of a model share one.
#pragma once

#include <algorithm>

#include "model.h"
#include "trie.h"

namespace ctc_op::decode {

class WordIndex {
 public:
  WordIndex(const Model& model, Poller& poller)
      : trie(words_of(model, poller), poller), best_(trie.size(), -INFINITY) {
    for (Trie::Node node = trie.size(); node-- > 0;) {
      poller.count(5);
      float& best = best_[node];
      if (trie.is_word(node)) best = model.unigrams[trie.id(node)].probability;
      for (Trie::Node child = trie.first_child(node); child < trie.end_of_children(node); ++child) {
        best = std::max(best, best_[child]);
      }
    }
  }

  // ln P of the likeliest word that starts with the node's text.
  double best(Trie::Node node) const { return best_[node] * ln_10; }

  const Trie trie;

 private:
  static std::vector<Trie::Entry> words_of(const Model& model, Poller& poller) {
    std::vector<Trie::Entry> entries;
    const WordId start = model.start_mark(), end = model.end_mark();
    for (WordId id = 0; id < model.words.size(); ++id) {
      poller.count(100);
      const std::string_view word = model.words[id];
      const WordId first = model.words.find(word);
      if (first != unknown_word && first != start && first != end) entries.push_back({word, id});
    }
    return entries;
  }

  std::vector<float> best_;
};

}  // namespace ctc_op::decode

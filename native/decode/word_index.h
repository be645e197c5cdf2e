// A model's words by their spelling. It needs no vocabulary, so all decoders of a model share one.
#pragma once

#include "../lm/model.h"
#include "trie.h"

namespace ctc_op::decode {

using lm::ln_10, lm::Model, lm::unknown_word;

// Each word's weight is its log10 probability as a unigram.
inline Trie index_of_words(const Model& model, Poller& poller) {
  std::vector<Trie::Entry> entries;
  const WordId start = model.start_mark(), end = model.end_mark();
  for (WordId id = 0; id < model.words.size(); ++id) {
    poller.count(100);
    const std::string_view word = model.words[id];
    if (model.words.find(word) != id || id == unknown_word || id == start || id == end) continue;
    entries.push_back({word, id, model.unigrams[id].probability});
  }
  return Trie(std::move(entries), poller);
}

}  // namespace ctc_op::decode

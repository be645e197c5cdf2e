// A language model's words by their spelling, so that a word can be followed while it is written.
#pragma once

#include "../lm/model.h"
#include "trie.h"

namespace ctc_op::decode {

using lm::ln_10, lm::Model, lm::unknown_word;

// `spellings` has one line for each of the model's words, which is indexed in place of that word,
// for example its upper-case form. If `spellings` is empty, the words are indexed as they are. Each
// entry's weight is the word's log10 probability as a unigram.
inline Trie index_of_words(const Model& model, std::string_view spellings, Poller& poller) {
  const bool is_respelled = !spellings.empty();
  std::vector<Trie::Entry> entries;
  for (WordId id = 0; id < model.words.size(); ++id) {
    poller.count(100);
    const std::string_view line = spellings.substr(0, spellings.find('\n'));
    spellings.remove_prefix(std::min(line.size() + 1, spellings.size()));
    if (!model.is_ordinary_word(id)) continue;
    entries.push_back({is_respelled ? line : model.words[id], id, model.unigrams[id].probability});
  }
  return Trie(std::move(entries), poller);
}

}  // namespace ctc_op::decode

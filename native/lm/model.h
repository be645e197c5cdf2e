// An n-gram model with back-off (Katz, 1987), whichever kind of file it came from.
#pragma once

#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "../include/private/model.h"
#include "word_list.h"

namespace ctc_op::lm {

inline constexpr double ln_10 = 2.302585092994046;

// A context is an array of order - 1 of these, the latest word first. Entry i holds the back-off
// weight of the n-gram made of the latest i + 1 words, or 0 if the model does not list that n-gram.
// Positions before the start of the sentence hold `no_word`.
struct PastWord {
  WordId word;
  float backoff;
};

struct Prediction {
  double log_probability;  // a natural logarithm, unlike Weights
  uint64_t history;        // the key of the longest suffix of the new context that the model lists
};

inline std::string ngrams_of(size_t order) { return std::to_string(order) + "-grams"; }

inline BadModel corrupt_table(size_t order) {
  return {"the table of " + ngrams_of(order) + " is corrupt"};
}

// The tables of a probing binary are not checked beforehand, so its numbers are checked as they are
// used.
inline Weights checked(Weights stored, size_t order) {
  if (!(stored.probability < INFINITY && stored.backoff < INFINITY)) throw corrupt_table(order);
  return stored;
}

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte[], Free>;

struct Model {
  WordList words;                  // the first is <unk>
  std::vector<Weights> unigrams;   // by id
  std::vector<NgramTable> tables;  // of order 2 and up
  std::vector<uint64_t> counts;    // of each order
  std::vector<Memory> memory;      // of the tables, unless they lie in the file's own bytes

  size_t context_size() const { return tables.size(); }
  bool points_into_file() const { return memory.size() < tables.size(); }

  WordId id_of(std::string_view word) const {
    const WordId id = words.find(word);
    return id == no_word ? unknown_word : id;
  }

  // The ids of <s> and </s>, or `no_word`. A model that was put into upper case as a whole spells
  // them <S> and </S>.
  WordId sentence_start() const { return either("<s>", "<S>"); }
  WordId sentence_end() const { return either("</s>", "</S>"); }

  // False for <unk>, <s> and </s>, and for the second entry of a word that is listed twice.
  bool is_ordinary_word(WordId id) const {
    const std::string_view word = words[id];
    if (id == unknown_word || words.find(word) != id) return false;
    return word.substr(0, 1) != "<" || (id != sentence_start() && id != sentence_end());
  }

  void start(PastWord* context, bool is_sentence_start) const {
    for (size_t i = 0; i < context_size(); ++i) context[i] = {no_word, 0};
    const WordId id = sentence_start();
    if (is_sentence_start && id != no_word && context_size() > 0) {
      context[0] = {id, unigrams[id].backoff};
    }
  }

  // Scores `word` after `context`, and writes the context that follows it to `next`.
  //
  // Every order is looked up even if a shorter n-gram is missing, because a pruned model may list
  // "a b c" but not its suffix "b c".
  Prediction predict(const PastWord* context, WordId word, PastWord* next) const {
    // The tables are far larger than the caches, so all of their slots are fetched at once.
    uint64_t keys[CTC_OP_MAX_ORDER], homes[CTC_OP_MAX_ORDER], key = word;
    for (size_t i = 0; i < context_size(); ++i) {
      keys[i] = key = key_with_earlier(key, context[i].word);
      homes[i] = tables[i].home(key);
      __builtin_prefetch(tables[i].entry(homes[i]));
      __builtin_prefetch(tables[i].entry(std::min(homes[i] + 4, tables[i].slots)));
    }
    Weights weights = unigrams[word];
    double probability = weights.probability;
    uint64_t history = context_size() > 0 ? word : 0;
    for (size_t i = 0; i < context_size(); ++i) {
      next[i] = {i == 0 ? word : context[i - 1].word, weights.backoff};
      weights.backoff = 0;
      if (context[i].word == no_word) continue;
      if (find(i, keys[i], homes[i], weights)) {
        probability = weights.probability;
        if (i + 1 < context_size()) history = keys[i];
      } else {
        probability += context[i].backoff;
      }
    }
    return {probability * ln_10, history};
  }

  // ln P(</s> | context), or 0 if the model has no </s>.
  double predict_end(const PastWord* context) const {
    PastWord next[CTC_OP_MAX_ORDER];
    const WordId id = sentence_end();
    return id == no_word ? 0 : predict(context, id, next).log_probability;
  }

  double score(std::string_view sentence) const {
    std::array<PastWord, CTC_OP_MAX_ORDER> context{}, next{};
    start(context.data(), true);
    double total = 0;
    for_each_word(sentence, [&](std::string_view word) {
      total += predict(context.data(), id_of(word), next.data()).log_probability;
      context = next;
    });
    return total + predict_end(context.data());
  }

 private:
  WordId either(std::string_view word, std::string_view other) const {
    const WordId id = words.find(word);
    return id != no_word ? id : words.find(other);
  }

  bool find(size_t i, uint64_t key, uint64_t home, Weights& weights) const {
    const NgramTable& table = tables[i];
    const uint64_t slot = table.probe(key, home);
    if (slot == table.slots) throw corrupt_table(i + 2);
    if (table.key_at(slot) == 0) return false;
    weights = checked(table.weights_at(slot), i + 2);
    return true;
  }
};

}  // namespace ctc_op::lm

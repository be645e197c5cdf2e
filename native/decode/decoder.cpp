#include "decoder.h"

namespace ctc_op::decode {
namespace {

// In nats. Above this cost an unknown word is treated as forbidden: the search would rather change
// two letters that the acoustic model is sure of than write such a word.
constexpr double prohibitive_cost = 30;
// The log10 probability that ARPA files use for a word that never occurs. A model whose file has no
// <unk> gives <unk> -100, so it is covered too.
constexpr double log10_of_never = -99;

Trie trie_of_words(const std::vector<std::string_view>& phrases, Poller& poller) {
  std::vector<Trie::Entry> entries;
  for (const std::string_view phrase : phrases) {
    lm::for_each_word(phrase, [&](std::string_view word) { entries.push_back({word}); });
  }
  return Trie(std::move(entries), poller);
}

// The phrase with a space wherever a word may begin.
std::string in_shortest_words(std::string_view phrase, const Characters& characters) {
  std::string spaced;
  WordBoundaries boundaries;
  for_each_character(phrase, [&](std::string_view character) {
    if (character == " ") {
      boundaries = {};
    } else if (boundaries.advance(characters.flags(character))) {
      spaced += ' ';
    }
    spaced += character;
  });
  return spaced;
}

}  // namespace

Decoder::Decoder(const ctc_op_decoder_options& given, const Model* given_model,
                 const Trie* given_index, Poller& poller)
    : options(given),
      characters(given.characters),
      model(given_model),
      index(given_index),
      pieces_(given, characters) {
  if (model) {
    const double log10_p = model->unigrams[unknown_word].probability;
    const double cost = options.unknown_word_penalty - weighted(log10_p * ln_10);
    avoids_unknown_words_ = cost > prohibitive_cost || log10_p <= log10_of_never;
  }
  if (model && !index) {
    for (const std::string_view tokens : split(given.model_tokens)) {
      std::vector<WordId>& ids = model_tokens.emplace_back();
      lm::for_each_word(tokens, [&](std::string_view one) { ids.push_back(model->id_of(one)); });
    }
    model_tokens.resize(pieces_.size());
  }
  if (given.hotwords.count) add_hotwords(given, poller);
  const std::vector<std::string_view> listed = split(given.lexicon);
  if (!listed.empty()) lexicon.emplace(trie_of_words(listed, poller));
  if (given.pattern.states) pattern.emplace(given.pattern);

  if (is_constrained()) {
    const bool has_only_pattern = !lexicon && !avoids_unknown_words_;
    class_groups = has_only_pattern ? groups_for_pattern(pieces_, *pattern)
                                    : group_for_words(pieces_, listed, characters, poller);
  }
  const bool scores_words = index || hotwords || lexicon || options.word_bonus != 0;
  const bool hides_boundaries =
      pieces_.has_partial_characters() || pieces_.has_any(CTC_OP_UNSPACED);
  needs_segmentation_ =
      (scores_words && hides_boundaries) || (lexicon && pieces_.has_any(CTC_OP_HYPHEN));
}

// A hotword must count however the text around it is divided into words. So both it and the text
// are cut into the shortest possible words, and a Chinese name becomes a phrase of its characters.
void Decoder::add_hotwords(const ctc_op_decoder_options& given, Poller& poller) {
  const std::vector<std::string_view> phrases = split(given.hotwords);
  std::vector<std::string> spaced;
  for (const std::string_view phrase : phrases) {
    poller.count(200);
    spaced.push_back(in_shortest_words(phrase, characters));
  }
  hotwords.emplace(spaced, given.hotword_bonuses, poller);
  if (index) hotword_words.emplace(trie_of_words(phrases, poller));
}

}  // namespace ctc_op::decode

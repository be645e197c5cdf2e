#include "decoder.h"

namespace ctc_op::decode {
namespace {

// In nats. A word that costs more is dearer than two clearly heard letters that are changed.
constexpr double prohibitive_cost = 30;

}  // namespace

Decoder::Decoder(const ctc_op_decoder_options& given, const Model* given_model,
                 const WordIndex* given_index, Poller& poller)
    : options(given), model(given_model), index(given_index), pieces_(given) {
  if (model) {
    const double unknown = weighted(model->unigrams[unknown_word].probability * ln_10);
    avoids_unknown_words_ = options.unknown_word_penalty - unknown > prohibitive_cost;
  }
  if (model && !index) {
    for (const std::string_view tokens : split(given.model_tokens)) {
      std::vector<WordId>& ids = model_tokens.emplace_back();
      for_each_word(tokens, [&](std::string_view token) { ids.push_back(model->id_of(token)); });
    }
    model_tokens.resize(pieces_.size());
  }
  if (given.hotwords.count) hotwords.emplace(split(given.hotwords), given.hotword_bonuses, poller);
  if (given.lexicon.count) {
    std::vector<Trie::Entry> entries;
    for (const std::string_view word : split(given.lexicon)) entries.push_back({word, 0});
    lexicon.emplace(std::move(entries), poller);
  }
  if (given.pattern.states) pattern.emplace(given.pattern);
}

}  // namespace ctc_op::decode

#include "decoder.h"

namespace ctc_op::decode {
namespace {

// In nats. If an unknown word costs more, it pays to change two clearly heard letters to avoid it.
constexpr double prohibitive_cost = 30;
// What an ARPA file gives a word that never occurs. A model without <unk> gives it less.
constexpr double log10_of_never = -99;

}  // namespace

Decoder::Decoder(const ctc_op_decoder_options& given, const Model* given_model,
                 const Trie* given_index, Poller& poller)
    : options(given), model(given_model), index(given_index), pieces_(given) {
  if (model) {
    const double log10_p = model->unigrams[unknown_word].probability;
    const double cost = options.unknown_word_penalty - weighted(log10_p * ln_10);
    avoids_unknown_words_ = cost > prohibitive_cost || log10_p <= log10_of_never;
  }
  if (model && !index) {
    for (const std::string_view tokens : split(given.model_tokens)) {
      std::vector<WordId>& ids = model_tokens.emplace_back();
      lm::for_each_word(tokens,
                        [&](std::string_view token) { ids.push_back(model->id_of(token)); });
    }
    model_tokens.resize(pieces_.size());
  }
  if (given.hotwords.count) hotwords.emplace(split(given.hotwords), given.hotword_bonuses, poller);
  if (given.lexicon.count) {
    std::vector<Trie::Entry> entries;
    for (const std::string_view word : split(given.lexicon)) entries.push_back({word});
    lexicon.emplace(std::move(entries), poller);
  }
  if (given.pattern.states) pattern.emplace(given.pattern);
}

}  // namespace ctc_op::decode

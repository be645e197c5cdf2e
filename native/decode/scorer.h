// All of the objective but its CTC score: the word bonus, and the terms that the decoder has.
// term.h says what each of these functions means.
#pragma once

#include "lexicon.h"
#include "model_terms.h"

namespace ctc_op::decode {

class Scorer {
  // The one list of the terms: calls visit(term, its state) on those that the decoder has.
  template <class AnyState, class Visit>
  void for_each_term(AnyState& state, Visit visit) {
    if (word_model_) visit(*word_model_, state.word_model);
    if (has_only_word_model_) return;
    if (token_model_) visit(*token_model_, state.token_model);
    if (hotwords_) visit(*hotwords_, state.hotwords);
    if (lexicon_) visit(*lexicon_, state.lexicon);
    if (pattern_) visit(*pattern_, state.pattern);
  }

  template <class Number, class AnyState, class Part>
  Number sum(AnyState& state, Part part) {
    Number total = 0;
    for_each_term(state, [&](auto& term, auto& own) { total += part(term, own); });
    return total;
  }

 public:
  // Where a prefix stands. Once its score is `forbidden`, the rest has no meaning.
  struct State {
    double score;
    OpenWord word;
    WordModelTerm::State word_model;
    TokenModelTerm::State token_model;
    HotwordTerm::State hotwords;
    LexiconTerm::State lexicon;
    PatternTerm::State pattern;
  };

  explicit Scorer(const Decoder& decoder) : word_bonus_(decoder.options.word_bonus) {
    if (decoder.model) contexts_.emplace(decoder);
    if (decoder.index) word_model_.emplace(decoder, *contexts_);
    if (decoder.model && !decoder.index) token_model_.emplace(decoder, *contexts_);
    if (decoder.hotwords) hotwords_.emplace(*decoder.hotwords);
    if (decoder.lexicon) lexicon_.emplace(*decoder.lexicon);
    if (decoder.pattern) pattern_.emplace(*decoder.pattern);
    has_only_word_model_ = !token_model_ && !hotwords_ && !lexicon_ && !pattern_;
  }
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;

  State start() {
    State state{};
    for_each_term(state, [](auto& term, auto& own) { own = term.start(); });
    return state;
  }

  // Adds to the open word, or opens one. If the piece begins a word, call end_word first.
  void append(State& state, const Piece& piece) {
    const OpenWord word = state.word;
    state.score +=
        sum<double>(state, [&](auto& term, auto& own) { return term.append(own, piece, word); });
    // In broken UTF-8 a word can have bytes that start no character. It is still a word.
    const uint32_t letters = std::max<uint32_t>(word.letters + piece.letters, !piece.is_all_marks);
    if (word.letters == 0 && letters > 0) state.score += word_bonus_;
    state.word = {letters, word.exists || !piece.text.empty()};
  }

  void end_word(State& state) {
    const OpenWord word = std::exchange(state.word, {});
    if (!word.exists) return;
    state.score +=
        sum<double>(state, [&](auto& term, auto& own) { return term.end_word(own, word); });
  }

  // The score, if the text ends here.
  double finish(State state) {
    end_word(state);
    return state.score +
           sum<double>(state, [](auto& term, auto& own) { return term.end_text(own); });
  }

  // The score with the terms' guesses.
  double outlook(const State& state) {
    return state.score +
           sum<double>(state, [&](auto& term, auto& own) { return term.guess(own, state.word); });
  }

  double loan(const State& state) {
    return sum<double>(state, [](auto& term, auto& own) { return term.loan(own); });
  }

  uint32_t distance_to_end(const State& state) {
    return sum<uint32_t>(
        state, [&](auto& term, auto& own) { return term.distance_to_end(own, state.word); });
  }

  uint64_t future(const State& state) {
    uint64_t key = state.word.exists + (state.word.letters > 0);
    for_each_term(state, [&](auto& term, auto& own) {
      key = key_with_earlier(key, 0) + term.future(own, state.word);
    });
    return key;
  }

  // How many of the model's contexts are stored, and freeing all but those of some states.
  size_t contexts() const { return contexts_ ? contexts_->size() : 0; }

  void keep_only(const std::vector<State*>& states) {
    if (!contexts_) return;
    std::vector<Contexts::Id*> ids;
    for (State* const state : states) {
      ids.push_back(word_model_ ? &state->word_model.context : &state->token_model);
    }
    contexts_->keep_only(ids);
  }

 private:
  const double word_bonus_;
  std::optional<Contexts> contexts_;
  std::optional<WordModelTerm> word_model_;
  std::optional<TokenModelTerm> token_model_;
  std::optional<HotwordTerm> hotwords_;
  std::optional<LexiconTerm> lexicon_;
  std::optional<PatternTerm> pattern_;
  bool has_only_word_model_;  // or no term at all: the usual cases
};

}  // namespace ctc_op::decode

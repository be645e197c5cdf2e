// Computes the objective apart from its CTC score: the word bonus plus the decoder's terms. term.h
// says what each of these functions means.
#pragma once

#include "segmentation.h"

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
    if (segmentation_) visit(*segmentation_, state.segmentation);
  }

  template <class Number, class AnyState, class Part>
  Number sum(AnyState& state, Part part) {
    Number total = 0;
    for_each_term(state, [&](auto& term, auto& own) { total += part(term, own); });
    return total;
  }

 public:
  // A prefix's score so far, and each term's state. Once the score is `forbidden`, the other
  // members are meaningless.
  struct State {
    double score;
    OpenWord word;
    WordModelTerm::State word_model;
    TokenModelTerm::State token_model;
    HotwordTerm::State hotwords;
    union {  // A decoder has at most one of these. Sharing keeps the state quick to copy.
      LexiconTerm::State lexicon;
      SegmentationTerm::State segmentation;
    };
    PatternTerm::State pattern;
  };

  explicit Scorer(const Decoder& decoder, bool is_widened = false) {
    if (decoder.model) contexts_.emplace(decoder);
    if (decoder.model && !decoder.index) token_model_.emplace(decoder, *contexts_);
    if (decoder.pattern) pattern_.emplace(*decoder.pattern);
    if (decoder.needs_segmentation()) {
      segmentation_.emplace(decoder, contexts_ ? &*contexts_ : nullptr, is_widened);
    } else {
      word_bonus_ = decoder.options.word_bonus;
      if (decoder.index) word_model_.emplace(decoder, *contexts_, is_widened);
      if (decoder.hotwords) hotwords_.emplace(*decoder.hotwords);
      if (decoder.lexicon) lexicon_.emplace(*decoder.lexicon, is_widened);
    }
    has_only_word_model_ = !token_model_ && !hotwords_ && !lexicon_ && !pattern_ && !segmentation_;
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
    if (piece.ends_word) return append_last(state, piece);
    add_to_word(state, piece);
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

  double score_with_look_ahead(const State& state) {
    return state.score + sum<double>(state, [&](auto& term, auto& own) {
             return term.look_ahead(own, state.word);
           });
  }

  double partial_bonus(const State& state) {
    return sum<double>(state, [](auto& term, auto& own) { return term.partial_bonus(own); });
  }

  uint32_t distance_to_end(const State& state) {
    return sum<uint32_t>(
        state, [&](auto& term, auto& own) { return term.distance_to_end(own, state.word); });
  }

  uint64_t state_hash(const State& state) {
    uint64_t hash = state.word.hash();
    for_each_term(state, [&](auto& term, auto& own) {
      hash = key_with_earlier(hash, 0) + term.state_hash(own, state.word);
    });
    return hash;
  }

  // Some terms keep data that is too large for a State in their own storage, and put only an index
  // in the State. stored_size() counts the stored entries. keep_only() frees all entries that the
  // given states do not use, and updates the indices in those states.
  size_t stored_size() const {
    return (contexts_ ? contexts_->size() : 0) + (segmentation_ ? segmentation_->stored_size() : 0);
  }

  void keep_only(const std::vector<State*>& states) {
    std::vector<Contexts::Id*> contexts;
    if (segmentation_) {
      std::vector<SegmentationTerm::State*> own;
      for (State* const state : states) own.push_back(&state->segmentation);
      contexts = segmentation_->keep_only(own);
    }
    for (State* const state : states) {
      if (word_model_) contexts.push_back(&state->word_model.context);
      if (token_model_) contexts.push_back(&state->token_model);
    }
    if (contexts_) contexts_->keep_only(contexts);
  }

 private:
  void add_to_word(State& state, const Piece& piece) {
    const OpenWord word = state.word;
    state.score +=
        sum<double>(state, [&](auto& term, auto& own) { return term.append(own, piece, word); });
    if (word.earns_bonus_with(piece)) state.score += word_bonus_;
    state.word = word.with(piece);
  }

  // Appends a piece that ends a word. Every special token is such a piece, but only a model of
  // tokens scores special tokens; the other terms never see them.
  [[gnu::noinline]] void append_last(State& state, const Piece& piece) {
    if (!piece.is_special) {
      add_to_word(state, piece);
      end_word(state);
    } else if (token_model_) {
      state.score += token_model_->append(state.token_model, piece, state.word);
    }
  }

  double word_bonus_ = 0;
  std::optional<Contexts> contexts_;
  std::optional<WordModelTerm> word_model_;
  std::optional<TokenModelTerm> token_model_;
  std::optional<HotwordTerm> hotwords_;
  std::optional<LexiconTerm> lexicon_;
  std::optional<PatternTerm> pattern_;
  std::optional<SegmentationTerm> segmentation_;
  bool has_only_word_model_;  // also true with no term at all; a fast path for the usual cases
};

}  // namespace ctc_op::decode

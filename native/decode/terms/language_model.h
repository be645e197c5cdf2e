// A language model's term of the objective, for a model of words and for a model of tokens.
#pragma once

#include "../decoder.h"

namespace ctc_op::decode {

// Stores the n-gram contexts of the prefixes of one search. A term's state holds only a context's
// id.
class Contexts {
 public:
  using Id = uint32_t;

  explicit Contexts(const Decoder& decoder)
      : decoder_(decoder), model_(*decoder.model), length_(model_.context_size()) {
    words_.reserve(2 * initial_capacity * length_);
    keys_.reserve(2 * initial_capacity);
  }

  Id start() {
    const Id id = add();
    model_.start(words_of(id), decoder_.options.sentence_boundaries);
    return id;
  }

  // Returns ln P(word | context), and advances `context` past the word. Recent results are cached,
  // since many prefixes make the same query and the model's tables are large.
  double predict(Id& context, WordId word) {
    const uint64_t question = key_with_earlier(keys_[context].whole, word);
    Answer& answer = answers_[question >> (64 - answer_bits)];
    if (answer.question != question) answer = ask(question, context, word);
    context = answer.context;
    return answer.log_probability;
  }

  // What the end of the sentence adds to the score.
  double end_score(Id context) {
    if (!decoder_.options.sentence_boundaries) return 0;
    return decoder_.weighted(model_.predict_end(words_of(context)));
  }

  // Equal for two contexts that the model cannot tell apart.
  uint64_t history(Id context) const { return keys_[context].history; }

  size_t size() const { return keys_.size(); }

  // Frees all contexts except those that `ids` point to, and overwrites each id with its new value.
  void keep_only(const std::vector<Id*>& ids) {
    std::vector<lm::PastWord> words;
    std::vector<Keys> keys;
    for (Id* const id : ids) {
      words.insert(words.end(), words_of(*id), words_of(*id) + length_);
      keys.push_back(keys_[*id]);
      *id = static_cast<Id>(keys.size() - 1);
    }
    words_.assign(words.begin(), words.end());
    keys_.assign(keys.begin(), keys.end());
    answers_ = {};
  }

 private:
  struct Keys {
    uint64_t whole;    // the hash of all words of the context
    uint64_t history;  // the hash of only the latest words that can still affect a probability
  };

  struct Answer {
    uint64_t question;  // the hash of a context and a word; 0 marks an empty cache entry
    double log_probability;
    Id context;
  };
  static constexpr int answer_bits = 8;

  [[gnu::noinline]] Answer ask(uint64_t question, Id context, WordId word) {
    const Id next = add();
    const lm::Prediction prediction = model_.predict(words_of(context), word, words_of(next));
    uint64_t whole = 1;
    for (size_t i = 0; i < length_; ++i) whole = key_with_earlier(whole, words_of(next)[i].word);
    keys_[next] = {whole, prediction.history};
    return {question, prediction.log_probability, next};
  }

  Id add() {
    if (size() == UINT32_MAX) throw std::bad_alloc();
    for (size_t i = 0; i < length_; ++i) words_.emplace_back();
    keys_.push_back({1, no_word});
    return static_cast<Id>(size() - 1);
  }

  lm::PastWord* words_of(Id context) { return words_.data() + context * length_; }

  const Decoder& decoder_;
  const Model& model_;
  const size_t length_;
  std::vector<lm::PastWord> words_;
  std::vector<Keys> keys_;
  std::array<Answer, 1 << answer_bits> answers_{};
};

// Scores each token as it is appended. A class may stand for several of the model's tokens, or for
// none, as with punctuation and separators that the model lacks.
class TokenModelTerm : public Term<Contexts::Id> {
 public:
  using State = Contexts::Id;

  TokenModelTerm(const Decoder& decoder, Contexts& contexts)
      : decoder_(decoder), contexts_(contexts) {}

  State start() { return contexts_.start(); }

  double append(State& state, const Piece& piece, OpenWord) {
    double score = 0;
    for (const WordId token : decoder_.model_tokens[piece.label]) {
      score += decoder_.weighted(contexts_.predict(state, token));
      if (token == unknown_word) score -= decoder_.options.unknown_word_penalty;
    }
    return score;
  }

  double end_text(State state) { return contexts_.end_score(state); }
  uint64_t state_hash(State state, OpenWord) const { return contexts_.history(state); }

 private:
  const Decoder& decoder_;
  Contexts& contexts_;
};

struct WordModelState {
  Contexts::Id context;        // of the words before the open one
  Spelling in_model, hotword;  // the open word, among the model's words and among the hotwords
};

// Scores each word when it ends. Until then, the look-ahead score is that of the likeliest word
// that the open word can still become, by unigram probability.
class WordModelTerm : public Term<WordModelState> {
 public:
  using State = WordModelState;

  WordModelTerm(const Decoder& decoder, Contexts& contexts, bool is_widened)
      : decoder_(decoder),
        index_(*decoder.index),
        contexts_(contexts),
        is_widened_(is_widened),
        unknown_(decoder.model->unigrams[unknown_word].probability * ln_10),
        unknown_look_ahead_(as_unknown(unknown_, 0)) {}

  State start() { return at_word_start(contexts_.start()); }

  double append(State& state, const Piece& piece, OpenWord word) const {
    state.in_model.append(index_, piece.in_model, word);
    if (decoder_.hotwords) state.hotword.append(*decoder_.hotword_words, piece.in_hotwords, word);
    return 0;
  }

  double end_word(State& state, OpenWord word) {
    const WordId id = index_.id(state.in_model.word(index_));
    const bool is_hotword = stands_for_hotword(state);
    state = at_word_start(state.context);
    if (word.letters > 0 && !word.is_scored) return 0;
    if (id != no_word) return decoder_.weighted(contexts_.predict(state.context, id));
    if (word.letters == 0) return 0;
    const double log_p = contexts_.predict(state.context, unknown_word);
    return is_hotword ? as_new_hotword(log_p) : as_unknown(log_p, word.letters);
  }

  double end_text(const State& state) { return contexts_.end_score(state.context); }

  double look_ahead(const State& state, OpenWord word) const {
    if (!word.is_scored) return 0;
    double best =
        state.hotword.is_alive()
            ? as_new_hotword(unknown_)
            : unknown_look_ahead_ - decoder_.options.unknown_letter_penalty * word.letters;
    const auto consider = [&](Trie::Node node) {
      if (node == Trie::nowhere) return;
      best = std::max(best, decoder_.weighted(index_.best_weight(node) * ln_10));
    };
    const auto [whole, bare, before_punctuation] = state.in_model;
    consider(whole);
    if (bare != whole) consider(bare);
    consider(before_punctuation);
    return best;
  }

  uint32_t distance_to_end(const State& state, OpenWord word) const {
    if (!decoder_.avoids_unknown_words() || !word.is_scored || stands_for_hotword(state)) return 0;
    return distance_to_word(state.in_model, index_, is_widened_);
  }

  uint64_t state_hash(const State& state, OpenWord word) const {
    const uint64_t history = key_with_earlier(contexts_.history(state.context), word.letters);
    return key_with_earlier(key_with_earlier(history, 0) + state.in_model.hash(), 0) +
           state.hotword.hash();
  }

  // is_listed: whether the open word is one of the model's words or a word of a hotword.
  // may_be_listed: whether it is such a word or can still become one.
  bool is_listed(const State& state) const {
    return state.in_model.word(index_) != Trie::nowhere || stands_for_hotword(state);
  }
  static bool may_be_listed(const State& state) {
    return state.in_model.is_alive() || state.hotword.is_alive();
  }

 private:
  State at_word_start(Contexts::Id context) const {
    return {context, Spelling::at(Trie::root),
            Spelling::at(decoder_.hotwords ? Trie::root : Trie::nowhere)};
  }

  bool stands_for_hotword(const State& state) const {
    return decoder_.hotwords && state.hotword.word(*decoder_.hotword_words) != Trie::nowhere;
  }

  // A hotword that the model lacks is scored as <unk>, but without the penalties for unknown words,
  // and with a probability of at least 10^-7, that of a rare word.
  double as_new_hotword(double log_p) const {
    return decoder_.weighted(std::max(log_p, -7 * ln_10));
  }

  double as_unknown(double log_p, uint32_t letters) const {
    return decoder_.weighted(log_p) - decoder_.options.unknown_word_penalty -
           decoder_.options.unknown_letter_penalty * letters;
  }

  const Decoder& decoder_;
  const Trie& index_;
  Contexts& contexts_;
  const bool is_widened_;
  const double unknown_;  // ln P(<unk>)
  const double unknown_look_ahead_;
};

}  // namespace ctc_op::decode

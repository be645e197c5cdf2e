#include "segmentation.h"

namespace ctc_op::decode {

SegmentationTerm::SegmentationTerm(const Decoder& decoder, Contexts* contexts, bool is_widened)
    : decoder_(decoder) {
  if (decoder.index) model_.emplace(decoder, *contexts, is_widened);
  if (decoder.hotwords) hotwords_.emplace(*decoder.hotwords);
  if (decoder.lexicon) lexicon_.emplace(*decoder.lexicon, is_widened);
}

SegmentationTerm::State SegmentationTerm::start() {
  shared_ = {};
  shared_.hotwords = HotwordTerm::start();
  Segmentation empty{};
  if (model_) empty.model = model_->start();
  empty.lexicon = LexiconTerm::start();
  current_ = {empty};
  State state = 0;
  store(state);
  return state;
}

double SegmentationTerm::append(State& state, const Piece& piece, OpenWord) {
  if (piece.written.text.empty()) return 0;
  load(state);
  double score = 0;
  for (const char byte : piece.written.text) score += add_byte(byte);
  if (shared_.partial_size > 0 && !lexicon_allows_partial_character()) return forbidden;
  return score + store(state);
}

double SegmentationTerm::end_word(State& state, OpenWord) {
  load(state);
  double score = shared_.partial_size > 0 ? add_character() : 0;
  score += end_shortest_word();
  shared_.boundaries = {};
  next_.clear();
  for (const Segmentation& segmentation : current_) keep_if_best(ended(segmentation));
  current_.swap(next_);
  return score + store(state);
}

double SegmentationTerm::end_text(State state) {
  double best = forbidden;
  for (const Segmentation& one : segmentations_of(state)) {
    best = std::max(best, one.score + (model_ ? model_->end_text(one.model) : 0));
  }
  return best;
}

double SegmentationTerm::look_ahead(State state, OpenWord) const {
  double best = forbidden;
  for (const Segmentation& one : segmentations_of(state)) {
    best = std::max(best, one.score + (model_ ? model_->look_ahead(one.model, one.word) : 0));
  }
  return best + partial_bonus(state);
}

double SegmentationTerm::partial_bonus(State state) const {
  return hotwords_ ? hotwords_->partial_bonus(stored_[state].shared.hotwords) : 0;
}

uint32_t SegmentationTerm::distance_to_end(State state, OpenWord) const {
  uint32_t least = UINT32_MAX;
  for (const Segmentation& one : segmentations_of(state)) {
    const uint32_t in_model = model_ ? model_->distance_to_end(one.model, one.word) : 0;
    const uint32_t in_lexicon = lexicon_ ? lexicon_->distance_to_end(one.lexicon, one.word) : 0;
    least = std::min(least, in_model + in_lexicon);
  }
  return least + (stored_[state].shared.partial_size > 0);
}

uint64_t SegmentationTerm::state_hash(State state, OpenWord) const {
  const Shared& shared = stored_[state].shared;
  uint64_t hash = key_with_earlier(shared.hotwords.hash(), shared.boundaries.bits());
  hash = key_with_earlier(hash, shared.shortest_word.hash());
  for (size_t i = 0; i < shared.partial_size; ++i) {
    hash = key_with_earlier(hash, static_cast<uint8_t>(shared.partial[i]));
  }
  // The segmentations' hashes are summed, so that their order does not matter. Scores are rounded
  // to 10^-6, so that rounding errors do not make equal states differ.
  for (const Segmentation& one : segmentations_of(state)) {
    const auto deficit = static_cast<uint32_t>(std::min(-one.score * 1e6 + 0.5, 4e9));
    hash += key_with_earlier(key_with_earlier(one.hash, deficit), 0);
  }
  return hash;
}

std::vector<Contexts::Id*> SegmentationTerm::keep_only(const std::vector<State*>& states) {
  std::vector<Stored> stored;
  std::vector<Segmentation> segmentations;
  for (State* const state : states) {
    const auto first = static_cast<uint32_t>(segmentations.size());
    for (const Segmentation& one : segmentations_of(*state)) segmentations.push_back(one);
    stored.push_back({stored_[*state].shared, first, static_cast<uint32_t>(segmentations.size())});
    *state = static_cast<State>(stored.size() - 1);
  }
  stored_.assign(stored.begin(), stored.end());
  segmentations_.assign(segmentations.begin(), segmentations.end());
  std::vector<Contexts::Id*> contexts;
  if (!model_) return contexts;
  for (Segmentation& one : segmentations_) contexts.push_back(&one.model.context);
  return contexts;
}

void SegmentationTerm::load(State state) {
  shared_ = stored_[state].shared;
  current_.assign(segmentations_of(state).begin(), segmentations_of(state).end());
}

// Stores `shared_` and `current_` as a new state, and returns the change in the best segmentation's
// score. If no segmentation is left, returns `forbidden` and leaves `state` unchanged.
double SegmentationTerm::store(State& state) {
  if (current_.empty()) return forbidden;
  if (segmentations_.size() + current_.size() > UINT32_MAX) throw std::bad_alloc();
  double best = forbidden;
  for (const Segmentation& one : current_) best = std::max(best, one.score);
  const auto first = static_cast<uint32_t>(segmentations_.size());
  for (const Segmentation& one : current_) segmentations_.emplace_back(one).score -= best;
  state = static_cast<State>(stored_.size());
  stored_.push_back({shared_, first, static_cast<uint32_t>(segmentations_.size())});
  return best;
}

// add_byte, add_character and end_shortest_word return the bonuses of the hotwords that they
// complete.
double SegmentationTerm::add_byte(char byte) {
  const bool is_cut_short = shared_.partial_size > 0 && !is_continuation(byte);
  const double score = is_cut_short ? add_character() : 0;
  shared_.partial[shared_.partial_size++] = byte;
  return score + (shared_.partial_size == character_size(shared_.partial[0]) ? add_character() : 0);
}

// Takes the bytes in `partial` as one character.
double SegmentationTerm::add_character() {
  const std::string_view bytes(shared_.partial, std::exchange(shared_.partial_size, uint8_t{0}));
  const uint8_t flags = decoder_.characters.flags(bytes);
  const Piece character = piece_of_character(bytes, flags, decoder_.characters);
  const bool may_begin_word = shared_.boundaries.advance(flags);

  const double score = may_begin_word ? end_shortest_word() : 0;
  if (hotwords_) hotwords_->append(shared_.hotwords, character, shared_.shortest_word);
  shared_.shortest_word = shared_.shortest_word.with(character);

  next_.clear();
  for (Segmentation one : current_) {
    if (may_begin_word) {
      keep_if_best(extended(ended(one), character));
      one.spans_boundary = true;
    }
    if (flags & CTC_OP_HYPHEN && lexicon_) keep_if_best(hyphenated(one, character));
    keep_if_best(extended(one, character));
  }
  current_.swap(next_);
  return score;
}

double SegmentationTerm::end_shortest_word() {
  const OpenWord word = std::exchange(shared_.shortest_word, {});
  return hotwords_ && word.exists ? hotwords_->end_word(shared_.hotwords, word) : 0;
}

// Whether the first bytes of an unfinished character can still lead to a text that the lexicon
// allows. This prunes a prefix at its first wrong byte. The test is optimistic: the character is
// checked exactly once it is whole.
bool SegmentationTerm::lexicon_allows_partial_character() const {
  if (!lexicon_) return true;
  const std::string_view bytes(shared_.partial, shared_.partial_size);
  const bool may_be_punctuation = decoder_.characters.possible_flags(bytes) & CTC_OP_PUNCTUATION;
  const auto can_follow = [&](LexiconTerm::State state) {
    state.append(*decoder_.lexicon, Form{bytes}, {});
    return state.is_alive();
  };
  return std::any_of(current_.begin(), current_.end(), [&](const Segmentation& one) {
    const bool is_between_words = one.word.letters == 0 || lexicon_->is_listed(one.lexicon);
    return can_follow(one.lexicon) ||
           (is_between_words && (may_be_punctuation || can_follow(LexiconTerm::start())));
  });
}

SegmentationTerm::Segmentation SegmentationTerm::ended(Segmentation one) {
  const OpenWord word = std::exchange(one.word, {});
  if (!word.exists) return one;
  if (lexicon_) {
    one.score += lexicon_->end_word(one.lexicon, word);
  } else if (one.spans_boundary && !model_->is_listed(one.model)) {
    one.score = forbidden;
  }
  if (one.score == forbidden) return one;
  if (model_) one.score += model_->end_word(one.model, word);
  one.spans_boundary = false;
  return one;
}

SegmentationTerm::Segmentation SegmentationTerm::extended(Segmentation one,
                                                          const Piece& character) const {
  if (one.word.earns_bonus_with(character)) one.score += decoder_.options.word_bonus;
  if (model_) model_->append(one.model, character, one.word);
  if (lexicon_) {
    one.score += lexicon_->append(one.lexicon, character, one.word);
  } else if (one.spans_boundary && !(model_ && WordModelTerm::may_be_listed(one.model))) {
    one.score = forbidden;
  }
  one.word = one.word.with(character);
  return one;
}

// Treats the hyphen as joining two words of the lexicon: the part before it must be listed, and the
// lexicon's look-up restarts after it. The language model sees the compound as one word.
SegmentationTerm::Segmentation SegmentationTerm::hyphenated(Segmentation one,
                                                            const Piece& hyphen) const {
  const Trie& words = *decoder_.lexicon;
  const bool ends_part = words.is_word(one.lexicon.whole) || words.is_word(one.lexicon.bare);
  const double score = ends_part && one.word.letters > 0 ? one.score : forbidden;
  one = extended(one, hyphen);
  one.score = score;
  one.lexicon = LexiconTerm::start();
  return one;
}

// The Viterbi step: adds the segmentation to `next_`, which keeps only the best one for each state.
void SegmentationTerm::keep_if_best(Segmentation one) {
  if (one.score == forbidden) return;
  const uint32_t kind = 2 * one.word.hash() + one.spans_boundary;
  one.hash = key_with_earlier(one.lexicon.hash(), kind);
  if (model_) one.hash = key_with_earlier(one.hash, 0) + model_->state_hash(one.model, one.word);
  for (Segmentation& rival : next_) {
    if (rival.hash != one.hash) continue;
    if (one.score > rival.score) rival = one;
    return;
  }
  next_.push_back(one);
}

}  // namespace ctc_op::decode

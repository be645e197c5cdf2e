// Scores the words of a text whose tokens do not show where they all begin and end.
//
// In Chinese or Thai a word may end after almost any character, so one text can be divided into
// words in many ways. Its score is that of the best way. This term finds it as the text grows, by
// the Viterbi algorithm: it keeps the best segmentation for each state in which the language model
// and the lexicon can be. All of them belong to one prefix, so they take one place in the beam.
//
// A word may extend past a possible boundary only if it is in the lexicon. Without a lexicon, there
// must be a model of words, and the word must be one of the model's or a hotword's. Otherwise a
// whole sentence could pass as one unknown word.
//
// Two other jobs need the text character by character, and are therefore done here. One is to allow
// compounds of the lexicon's words that are joined by hyphens. The other is to assemble characters
// that are split across byte tokens, since a character's script and case are only known once it is
// whole.
//
// Where the decoder has this term, it takes the place of the word bonus and of the terms for a
// model of words, hotwords and a lexicon.
#pragma once

#include "language_model.h"
#include "lexicon.h"

namespace ctc_op::decode {

class SegmentationTerm : public Term<uint32_t> {
 public:
  using State = uint32_t;  // an index into `stored_`

  // `contexts` is null without a language model.
  SegmentationTerm(const Decoder& decoder, Contexts* contexts, bool is_widened);

  // These ignore their OpenWord argument, because each segmentation has its own open word.
  State start();
  double append(State& state, const Piece& piece, OpenWord);
  double end_word(State& state, OpenWord);
  double end_text(State state);
  double look_ahead(State state, OpenWord) const;
  double partial_bonus(State state) const;
  uint32_t distance_to_end(State state, OpenWord) const;
  uint64_t state_hash(State state, OpenWord) const;

  size_t stored_size() const { return stored_.size() + segmentations_.size(); }

  // Frees all states except those that `states` point to, and overwrites each with its new index.
  // Returns pointers to the context ids that are still in use, for Contexts::keep_only.
  std::vector<Contexts::Id*> keep_only(const std::vector<State*>& states);

 private:
  // One way to divide the text so far into words.
  struct Segmentation {
    double score;  // relative to the best segmentation of the same prefix
    uint64_t hash;
    OpenWord word;
    bool spans_boundary;  // whether the open word has run on past a place where it could end
    WordModelTerm::State model;
    LexiconTerm::State lexicon;
  };

  // What all segmentations of a prefix share.
  struct Shared {
    WordBoundaries boundaries;
    OpenWord shortest_word;  // the open word if each word ends as soon as it can
    HotwordTerm::State hotwords;
    char partial[longest_character];  // the first bytes of an unfinished character
    uint8_t partial_size;
  };

  struct Stored {
    Shared shared;
    uint32_t first, last;  // in `segmentations_`
  };

  Slice<Segmentation> segmentations_of(State state) const {
    return {segmentations_.data() + stored_[state].first,
            segmentations_.data() + stored_[state].last};
  }

  // Stored states are immutable. An update loads one into `shared_` and `current_`, modifies those,
  // and stores the result as a new state.
  void load(State state);
  double store(State& state);
  double add_byte(char byte);
  double add_character();
  double end_shortest_word();
  bool lexicon_allows_partial_character() const;

  Segmentation ended(Segmentation segmentation);
  Segmentation extended(Segmentation segmentation, const Piece& character) const;
  Segmentation hyphenated(Segmentation segmentation, const Piece& hyphen) const;
  void keep_if_best(Segmentation segmentation);

  const Decoder& decoder_;
  std::optional<WordModelTerm> model_;
  std::optional<HotwordTerm> hotwords_;
  std::optional<LexiconTerm> lexicon_;

  std::vector<Stored> stored_;
  std::vector<Segmentation> segmentations_;

  Shared shared_{};
  std::vector<Segmentation> current_, next_;
};

}  // namespace ctc_op::decode

// From labels to text.
#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "characters.h"

namespace ctc_op::decode {

// A piece's text, normalised for look-up in one word list: the lexicon, the model or the hotwords.
struct Form {
  std::string_view text;
  const uint8_t* is_punctuation = nullptr;  // for each byte; null if the text has no punctuation
};

// The text that one class adds to a hypothesis. SegmentationTerm also makes a Piece for each single
// character.
struct Piece {
  Form written;      // as in the output text; the lexicon and the pattern match this form
  Form in_model;     // in the letter case of the index of the language model's words
  Form in_hotwords;  // without optional diacritics
  uint32_t label = 0;
  uint32_t letters = 0;    // how many of its characters are not punctuation
  bool is_scored = false;  // whether any of those letters lacks the flag CTC_OP_UNSCORED
  bool begins_word = false, ends_word = false;
  bool is_special = false;  // a token such as <unk>, which is no part of any word
};

// Makes a Piece of a single character with these flags. The result points into `character` and
// `characters`, which must outlive it.
Piece piece_of_character(std::string_view character, uint8_t flags, const Characters& characters);

// The piece of each class of a vocabulary.
class Pieces {
 public:
  Pieces(const ctc_op_decoder_options& given, const Characters& characters);
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  // All classes past the end of the vocabulary share the last piece, which is empty.
  const Piece& operator[](int32_t label) const {
    return pieces_[std::min(static_cast<size_t>(label), last_)];
  }
  size_t size() const { return last_ + 1; }

  // Whether some piece is not made of whole characters.
  bool has_partial_characters() const { return has_partial_characters_; }

  // Whether some character of an ordinary piece has this ctc_op_character_flag.
  bool has_any(uint8_t flag) const { return all_flags_ & flag; }

 private:
  Form store(std::string_view text, const Characters& characters, Form Piece::* form);

  const size_t last_;
  std::vector<Piece> pieces_;
  std::deque<std::string> storage_;  // what the forms point to; a deque never moves its elements
  bool has_partial_characters_ = false;
  uint8_t all_flags_ = 0;
};

// A text that grows label by label, with one space wherever the pieces have a word boundary.
class Text {
 public:
  // A saved end of the text, to which go_back() can truncate it.
  struct Place {
    size_t size;
    bool is_in_word;
  };

  void append(const Piece& piece) {
    if (piece.begins_word) is_in_word_ = false;
    if (!piece.written.text.empty()) {
      if (!std::exchange(is_in_word_, true) && !bytes_.empty()) bytes_ += ' ';
      bytes_ += piece.written.text;
    }
    if (piece.ends_word) is_in_word_ = false;
  }

  Place end() const { return {bytes_.size(), is_in_word_}; }

  void go_back(Place to) {
    bytes_.resize(to.size);
    is_in_word_ = to.is_in_word;
  }

  std::string_view view() const { return bytes_; }

 private:
  std::string bytes_;
  bool is_in_word_ = false;
};

}  // namespace ctc_op::decode

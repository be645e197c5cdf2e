// From labels to text.
#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "characters.h"

namespace ctc_op::decode {

// Some text, in the form in which one list of words spells it.
struct Form {
  std::string_view text;
  const uint8_t* is_punctuation = nullptr;  // for each byte; null if the text has no punctuation
};

// What a class adds to a text. Segmentation also makes one for each single character.
struct Piece {
  Form written;      // as the text has it, and so the lexicon and the pattern
  Form in_model;     // in the letter case of the index of the language model's words
  Form in_hotwords;  // without optional diacritics
  uint32_t label = 0;
  uint32_t letters = 0;    // its characters, other than punctuation
  bool is_scored = false;  // whether any of those lacks CTC_OP_UNSCORED
  bool begins_word = false, ends_word = false;
  bool is_special = false;  // a token such as <unk>, which is no part of any word
};

// The piece of one character that has these flags. It points into its arguments.
Piece piece_of_character(std::string_view character, uint8_t flags, const Characters& characters);

// The piece of each class of a vocabulary.
class Pieces {
 public:
  Pieces(const ctc_op_decoder_options& given, const Characters& characters);
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  // All classes past the vocabulary share an empty one, which is the last.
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
  // A place to go back to.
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

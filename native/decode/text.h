// From labels to text.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../include/private/decode.h"

namespace ctc_op::decode {

// What a class adds to a text.
struct Piece {
  std::string_view text;
  const uint8_t* is_mark = nullptr;  // for each byte: whether it belongs to a punctuation mark
  const Piece* plain = nullptr;      // the same without the marks that writers may leave out
  uint32_t label = 0;
  uint32_t letters = 0;  // the characters that start in it, other than marks
  bool begins_word = false, has_marks = false, is_all_marks = true;
};

// The piece of each class of a vocabulary.
class Pieces {
 public:
  explicit Pieces(const ctc_op_decoder_options& given);
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  // A class past the vocabulary has an empty one, which is the last.
  const Piece& operator[](int32_t label) const {
    return pieces_[std::min(static_cast<size_t>(label), size_ - 1)];
  }
  size_t size() const { return size_; }

 private:
  Piece store(std::string_view text, const uint8_t* kinds, bool keeps_optional_marks);

  const size_t size_;
  std::vector<char> bytes_;
  std::vector<uint8_t> is_mark_;
  std::vector<Piece> pieces_, plain_;
};

std::vector<std::string_view> split(const ctc_op_strings& strings);

// A text that grows label by label, with one space between words.
class Text {
 public:
  // A place to go back to.
  struct Place {
    size_t size;
    bool is_in_word;
  };

  // Returns whether the piece's text is the start of a word.
  bool append(const Piece& piece) {
    if (piece.begins_word) is_in_word_ = false;
    if (piece.text.empty()) return false;
    if (!is_in_word_ && !bytes_.empty()) bytes_ += ' ';
    bytes_ += piece.text;
    return !std::exchange(is_in_word_, true);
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

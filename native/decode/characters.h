// What the search needs to know about characters. The caller supplies it as a table, so that no
// Unicode data is built in.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "../include/private/decode.h"

namespace ctc_op::decode {

std::vector<std::string_view> split(const ctc_op_strings& strings);

inline constexpr size_t longest_character = 4;  // in bytes of UTF-8

inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

// How many bytes a character has that starts with this one. A byte that can start none counts as a
// character by itself.
inline size_t character_size(char first) {
  const auto byte = static_cast<uint8_t>(first);
  return byte < 0xc2 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : byte < 0xf5 ? 4 : 1;
}

// Whether these bytes are a character, rather than a part of one or a stray byte.
inline bool is_whole(std::string_view character) {
  const size_t size = character_size(character[0]);
  return character.size() == size && (size > 1 || static_cast<uint8_t>(character[0]) < 0x80);
}

// Decodes a UTF-8 character. If its last bytes are missing, `filler` is used for each of them.
inline uint32_t code_point(std::string_view character, char filler = 0) {
  const size_t size = character_size(character[0]);
  uint32_t point = static_cast<uint8_t>(character[0]) & (size == 1 ? 0xffu : 0xffu >> (size + 1));
  for (size_t i = 1; i < size; ++i) {
    point = point << 6 | ((i < character.size() ? character[i] : filler) & 0x3f);
  }
  return point;
}

// Calls visit(bytes) on each character of the text. An incomplete character or a stray byte is
// visited as if it were a character.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const size_t most = std::min(character_size(text[0]), text.size());
    size_t size = 1;
    while (size < most && is_continuation(text[size])) ++size;
    visit(text.substr(0, size));
    text.remove_prefix(size);
  }
}

class Characters {
 public:
  explicit Characters(const ctc_op_characters& given);

  // The character's ctc_op_character_flags. Bytes that are not a whole character have no flags, and
  // so count as a letter.
  uint8_t flags(std::string_view character) const;

  // The union of the flags of all characters that start with these bytes.
  uint8_t possible_flags(std::string_view start) const;

  // The character in the letter case that the index of the language model's words uses.
  std::string_view in_model_case(std::string_view character) const;

 private:
  size_t run_of(uint32_t point) const;

  const std::vector<uint32_t> run_starts_;
  const std::vector<uint8_t> run_flags_;
  std::unordered_map<uint32_t, std::string> in_model_case_;
};

// Reads a text character by character, and reports where a word may end although no space follows:
// before and after each character of a script such as Chinese or Thai, taken together with its
// diacritics and punctuation. The rule is that of `word_starts` in ctc_op/vocabulary/scripts.py.
// The caller must reset this object after each space.
class WordBoundaries {
 public:
  // Moves past a character with these flags, and returns whether a word may begin with it.
  bool advance(uint8_t flags) {
    const bool is_unspaced = flags & CTC_OP_UNSPACED, is_dependent = flags & CTC_OP_JOINS_PREVIOUS;
    const bool is_letter = !(flags & CTC_OP_PUNCTUATION);
    const bool may_begin =
        has_letters_ && !is_joined_ && !is_dependent && (is_unspaced || follows_unspaced_);
    if (may_begin) *this = {};
    follows_unspaced_ = is_unspaced || (follows_unspaced_ && (is_dependent || !is_letter));
    has_letters_ |= is_letter;
    is_joined_ = flags & CTC_OP_JOINS_NEXT;
    return may_begin;
  }

  uint32_t bits() const { return has_letters_ + 2u * follows_unspaced_ + 4u * is_joined_; }

 private:
  bool has_letters_ = false, follows_unspaced_ = false, is_joined_ = false;
};

}  // namespace ctc_op::decode

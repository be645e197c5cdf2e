#include "text.h"

namespace ctc_op::decode {

std::vector<std::string_view> split(const ctc_op_strings& strings) {
  std::vector<std::string_view> texts;
  const char* start = strings.bytes;
  for (size_t i = 0; i < strings.count; ++i) {
    start += texts.emplace_back(start, static_cast<size_t>(strings.sizes[i])).size();
  }
  return texts;
}

Pieces::Pieces(const ctc_op_decoder_options& given)
    : size_(given.pieces.count + 1), pieces_(size_), plain_(size_) {
  std::vector<std::string_view> texts = split(given.pieces);
  texts.emplace_back();
  size_t total = 0;
  for (const std::string_view text : texts) total += text.size();
  // The pieces point into these, so they must never move.
  bytes_.reserve(2 * total);
  is_mark_.reserve(2 * total);
  const uint8_t* kinds = given.byte_kinds;
  for (size_t c = 0; c < size_; kinds += texts[c++].size()) {
    plain_[c] = store(texts[c], kinds, false);
    Piece& piece = pieces_[c] = store(texts[c], kinds, true);
    piece.plain = &plain_[c];
    piece.label = static_cast<uint32_t>(c);
    piece.begins_word = c < given.pieces.count && given.begins_word[c];
  }
}

Piece Pieces::store(std::string_view text, const uint8_t* kinds, bool keeps_optional_marks) {
  Piece piece;
  const size_t start = bytes_.size();
  for (size_t i = 0; i < text.size(); ++i) {
    if (kinds[i] == CTC_OP_OPTIONAL_MARK && !keeps_optional_marks) continue;
    const bool is_mark = kinds[i] == CTC_OP_PUNCTUATION;
    bytes_.push_back(text[i]);
    is_mark_.push_back(is_mark);
    piece.letters += !is_mark && (text[i] & 0xc0) != 0x80;
    piece.has_marks |= is_mark;
    piece.is_all_marks &= is_mark;
  }
  piece.text = {bytes_.data() + start, bytes_.size() - start};
  piece.is_mark = is_mark_.data() + start;
  return piece;
}

}  // namespace ctc_op::decode

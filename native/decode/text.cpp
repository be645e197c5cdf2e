#include "text.h"

namespace ctc_op::decode {

Piece piece_of_character(std::string_view character, uint8_t flags, const Characters& characters) {
  static constexpr uint8_t all_punctuation[longest_character] = {1, 1, 1, 1};
  Piece piece;
  if (flags & CTC_OP_PUNCTUATION) {
    piece.written = piece.in_model = piece.in_hotwords = {character, all_punctuation};
    return piece;
  }
  piece.written = {character};
  piece.in_model = {characters.in_model_case(character)};
  piece.in_hotwords = {flags & CTC_OP_OPTIONAL_DIACRITIC ? "" : character};
  piece.letters = 1;
  piece.is_scored = !(flags & CTC_OP_UNSCORED);
  return piece;
}

Pieces::Pieces(const ctc_op_decoder_options& given, const Characters& characters)
    : last_(given.pieces.count), pieces_(last_ + 1) {
  const std::vector<std::string_view> texts = split(given.pieces);
  for (size_t c = 0; c <= last_; ++c) pieces_[c].label = static_cast<uint32_t>(c);
  for (size_t c = 0; c < last_; ++c) {
    Piece& piece = pieces_[c];
    piece.begins_word = given.piece_flags[c] & CTC_OP_BEGINS_WORD;
    piece.ends_word = given.piece_flags[c] & CTC_OP_ENDS_WORD;
    piece.is_special = given.piece_flags[c] & CTC_OP_SPECIAL;
    for (const auto form : {&Piece::written, &Piece::in_model, &Piece::in_hotwords}) {
      piece.*form = store(texts[c], characters, form);
    }
    if (piece.is_special) continue;
    for_each_character(texts[c], [&](std::string_view character) {
      const uint8_t flags = characters.flags(character);
      piece.letters += !(flags & CTC_OP_PUNCTUATION);
      piece.is_scored |= !(flags & (CTC_OP_PUNCTUATION | CTC_OP_UNSCORED));
      all_flags_ |= flags;
      has_partial_characters_ |= !is_whole(character);
    });
  }
}

// Builds one form of `text` by concatenating that form of each character, and keeps its bytes in
// `storage_`.
Form Pieces::store(std::string_view text, const Characters& characters, Form Piece::* form) {
  std::string bytes, is_punctuation;
  for_each_character(text, [&](std::string_view character) {
    const Form own = piece_of_character(character, characters.flags(character), characters).*form;
    bytes += own.text;
    is_punctuation.append(own.text.size(), own.is_punctuation != nullptr);
  });
  Form stored{storage_.emplace_back(std::move(bytes))};
  if (is_punctuation.find(true) != is_punctuation.npos) {
    const std::string& kept = storage_.emplace_back(std::move(is_punctuation));
    stored.is_punctuation = reinterpret_cast<const uint8_t*>(kept.data());
  }
  return stored;
}

}  // namespace ctc_op::decode

#include "class_groups.h"

#include <map>
#include <unordered_set>

namespace ctc_op::decode {
namespace {

// The last piece stands for all classes past the vocabulary.
void add_class(ClassGroups::Group& group, size_t label, const Pieces& pieces) {
  const auto first = static_cast<int64_t>(label);
  const int64_t last = label + 1 == pieces.size() ? INT32_MAX : first + 1;
  if (!group.empty() && group.back().last == first) {
    group.back().last = last;
  } else {
    group.push_back({first, last});
  }
}

}  // namespace

ClassGroups groups_for_pattern(const Pieces& pieces, const Pattern& pattern) {
  // Two pieces are alike if they have the same word boundaries and the same symbols.
  std::map<std::vector<int64_t>, ClassGroups::Group> by_symbols;
  std::vector<int64_t> symbols;
  for (size_t label = 0; label < pieces.size(); ++label) {
    const Piece& piece = pieces[static_cast<int32_t>(label)];
    symbols = {piece.begins_word, piece.ends_word};
    bool is_usable = true;
    for_each_character(piece.written.text, [&](std::string_view character) {
      if (is_whole(character)) {
        symbols.push_back(pattern.symbol_of(code_point(character)));
        is_usable &= symbols.back() != Pattern::no_symbol;
      } else {  // A partial character's symbol is not known yet, so its piece gets its own group.
        symbols.push_back(-2 - static_cast<int64_t>(label));
      }
    });
    if (is_usable) add_class(by_symbols[symbols], label, pieces);
  }
  ClassGroups result{{}, true};
  for (auto& [_, group] : by_symbols) result.groups.push_back(std::move(group));
  return result;
}

ClassGroups group_for_words(const Pieces& pieces, const std::vector<std::string_view>& lexicon,
                            const Characters& characters, Poller& poller) {
  std::unordered_set<uint32_t> listed;
  for (const std::string_view word : lexicon) {
    poller.count(100);
    for_each_character(word, [&](std::string_view one) { listed.insert(code_point(one)); });
  }
  ClassGroups::Group group;
  for (size_t label = 0; label < pieces.size(); ++label) {
    bool is_usable = true;
    const auto check = [&](std::string_view character) {
      const bool needs_no_entry =
          characters.flags(character) & (CTC_OP_PUNCTUATION | CTC_OP_HYPHEN);
      is_usable &= needs_no_entry || !is_whole(character) || listed.count(code_point(character));
    };
    if (!lexicon.empty())
      for_each_character(pieces[static_cast<int32_t>(label)].written.text, check);
    if (is_usable) add_class(group, label, pieces);
  }
  return {{group}, false};
}

}  // namespace ctc_op::decode

// Looks a word up while it is being spelled, with and without the punctuation at its edges.
//
// A written word matches the first of these forms that is in the word list: the word as written,
// and then the word with one more character of trailing punctuation removed each time. Each form is
// tried with its leading punctuation and then without it. So `"Mr.,` matches `Mr.` if that is
// listed, and otherwise `Mr`.
#pragma once

#include "../trie.h"
#include "term.h"

namespace ctc_op::decode {

// The trie nodes that the open word has reached. `Words` is a Trie, or another class with the same
// `follow` and `is_word`.
struct Spelling {
  Trie::Node whole;               // for the word as written
  Trie::Node bare;                // for the word without its leading punctuation
  Trie::Node before_punctuation;  // the listed word that matched before the trailing punctuation

  static Spelling at(Trie::Node start) { return {start, start, Trie::nowhere}; }

  template <class Words>
  void append(const Words& words, const Form& form, OpenWord open) {
    if (form.is_punctuation) return append_with_punctuation(words, form, open.letters > 0);
    if (!form.text.empty()) append_letters(words, form.text);
  }

  // The listed word that the open word matches if it ends here, or `nowhere`.
  template <class Words>
  Trie::Node word(const Words& words) const {
    return words.is_word(whole) ? whole : words.is_word(bare) ? bare : before_punctuation;
  }

  // Whether the open word matches a listed word, or can still be completed to one.
  bool is_alive() const { return (whole & bare & before_punctuation) != Trie::nowhere; }

  uint64_t hash() const {
    return key_with_earlier(uint64_t{whole} << 32 | bare, before_punctuation);
  }

 private:
  template <class Words>
  void append_letters(const Words& words, std::string_view text) {
    const bool has_opening_punctuation = whole != bare;
    whole = words.follow(whole, text);
    bare = has_opening_punctuation ? words.follow(bare, text) : whole;
    before_punctuation = Trie::nowhere;
  }

  template <class Words>
  [[gnu::noinline]] void append_with_punctuation(const Words& words, const Form& form,
                                                 bool has_letters) {
    for (size_t i = 0; i < form.text.size(); ++i) {
      const std::string_view byte = form.text.substr(i, 1);
      if (form.is_punctuation[i]) {
        before_punctuation = word(words);
        whole = words.follow(whole, byte);
        if (has_letters) bare = words.follow(bare, byte);
      } else {
        append_letters(words, byte);
        has_letters = true;
      }
    }
  }
};

// The `distance_to_end` of a word that must become one of `words`. Normally every unfinished word
// has distance 1. With `counts_bytes`, the distance is the number of bytes still missing. That
// reserves many more prefixes (one for each distance), so only a widened search does it.
inline uint32_t distance_to_word(const Spelling& spelling, const Trie& words, bool counts_bytes) {
  if (spelling.word(words) != Trie::nowhere) return 0;
  if (!counts_bytes) return 1;
  return std::min(words.bytes_to_word(spelling.whole), words.bytes_to_word(spelling.bare));
}

}  // namespace ctc_op::decode

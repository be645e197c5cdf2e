// Looks a word up while it is being spelled, with and without the punctuation at its edges.
//
// A written word stands for the first of these that is listed: itself, and then itself with one
// more closing mark left off each time. Each is tried with its opening marks and then without them.
// So `"Mr.,` is `Mr.` if that is listed, and else `Mr`.
#pragma once

#include "term.h"
#include "trie.h"

namespace ctc_op::decode {

// `Words` is a Trie, or has its `follow` and `is_word`.
struct Spelling {
  Trie::Node whole;         // all that was written
  Trie::Node bare;          // the same without its opening marks
  Trie::Node before_marks;  // the word that it stood for before its last closing mark

  static Spelling at(Trie::Node start) { return {start, start, Trie::nowhere}; }

  template <class Words>
  void append(const Words& words, const Piece& piece, OpenWord open) {
    if (piece.has_marks) return append_with_marks(words, piece, open.letters > 0);
    if (!piece.text.empty()) append_letters(words, piece.text);
  }

  // The listed word that it stands for if it ends here, or `nowhere`.
  template <class Words>
  Trie::Node word(const Words& words) const {
    return words.is_word(whole) ? whole : words.is_word(bare) ? bare : before_marks;
  }

  // Whether it stands for a listed word, or still can.
  bool is_alive() const { return (whole & bare & before_marks) != Trie::nowhere; }

  uint64_t key() const { return key_with_earlier(uint64_t{whole} << 32 | bare, before_marks); }

 private:
  template <class Words>
  void append_letters(const Words& words, std::string_view text) {
    const bool has_opening_marks = whole != bare;
    whole = words.follow(whole, text);
    bare = has_opening_marks ? words.follow(bare, text) : whole;
    before_marks = Trie::nowhere;
  }

  template <class Words>
  [[gnu::noinline]] void append_with_marks(const Words& words, const Piece& piece,
                                           bool has_letters) {
    for (size_t i = 0; i < piece.text.size(); ++i) {
      const std::string_view byte = piece.text.substr(i, 1);
      if (piece.is_mark[i]) {
        before_marks = word(words);
        whole = words.follow(whole, byte);
        if (has_letters) bare = words.follow(bare, byte);
      } else {
        append_letters(words, byte);
        has_letters = true;
      }
    }
  }
};

}  // namespace ctc_op::decode

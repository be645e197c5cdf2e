#include "hotwords.h"

#include "../../lm/word_list.h"

namespace ctc_op::decode {
namespace {

std::vector<Trie::Entry> phrases_and_their_words(const std::vector<std::string>& phrases) {
  std::vector<Trie::Entry> entries;
  for (const std::string_view phrase : phrases) {
    entries.push_back({phrase});
    lm::for_each_word(phrase, [&](std::string_view word) { entries.push_back({word}); });
  }
  return entries;
}

}  // namespace

Hotwords::Hotwords(const std::vector<std::string>& phrases, const double* bonuses, Poller& poller)
    : trie_(phrases_and_their_words(phrases), poller), properties_(trie_.size()) {
  for (size_t n = 0; n < phrases.size(); ++n) {
    const std::string_view text = phrases[n];
    Node node = Trie::root;
    for (size_t i = 0; i < text.size(); ++i) {
      poller.count(50);
      node = trie_.child(node, text[i]);
      const double share = static_cast<double>(i + 1) / static_cast<double>(text.size());
      properties_[node].partial_bonus =
          std::max(properties_[node].partial_bonus, bonuses[n] * share);
    }
    properties_[node].bonus = bonuses[n];
  }
  // Nodes are numbered by depth, and a fallback is less deep than its node. So in this order a
  // fallback's properties are complete before they are needed.
  for (Node parent = 0; parent < trie_.size(); ++parent) {
    poller.count(20);
    for (Node node = trie_.first_child(parent); node < trie_.end_of_children(parent); ++node) {
      Properties& own = properties_[node];
      const Node before = properties_[parent].fallback;
      const char byte = trie_.byte(node);
      own.fallback = byte == ' ' ? end_word(before) : step(before, byte);
      own.is_word = trie_.is_word(node) || is_word(own.fallback);
      own.bonus += bonus(own.fallback);
      own.partial_bonus = std::max({own.partial_bonus, own.bonus, partial_bonus(own.fallback)});
    }
  }
}

}  // namespace ctc_op::decode

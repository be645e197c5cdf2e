// A trie over the bytes of a set of texts, in which a word is looked up piece by piece as it is
// spelled.
#pragma once

#include <string_view>
#include <vector>

#include "../common/interruption.h"
#include "../lm/ngram_table.h"

namespace ctc_op::decode {

using lm::key_with_earlier, lm::no_word, lm::read_unaligned, lm::WordId;

class Trie {
 public:
  // Nodes are numbered level by level, so a parent comes before its children.
  using Node = uint32_t;
  static constexpr Node root = 0, nowhere = ~Node{0};

  struct Entry {
    std::string_view text;
    WordId id = 0;
    float weight = 0;
  };

  // Of entries with the same text, the one with the highest weight counts.
  Trie(std::vector<Entry> entries, Poller& poller);

  Node size() const { return static_cast<Node>(nodes_.size() - 1); }
  Node first_child(Node node) const { return nodes_[node].first_child; }
  Node end_of_children(Node node) const { return nodes_[node + 1].first_child; }
  char byte(Node node) const { return bytes_[node]; }

  // The id of the text that ends here, or `no_word`.
  WordId id(Node node) const { return node == nowhere ? no_word : nodes_[node].id; }
  bool is_word(Node node) const { return id(node) != no_word; }

  // The highest weight of the entries that start with the node's text.
  float best_weight(Node node) const { return nodes_[node].best_weight; }

  // The fewest further bytes that make the node's text an entry, up to 255.
  uint32_t bytes_to_word(Node node) const { return node == nowhere ? 255 : bytes_to_word_[node]; }

  // Compares eight children's bytes at once, by the usual bit trick for finding a zero byte in a
  // 64-bit integer. The trick can give false matches, but only in bytes above a true one, so the
  // lowest match is right.
  Node child(Node node, char next) const {
    constexpr uint64_t ones = 0x0101010101010101;
    const Node end = end_of_children(node);
    for (Node first = first_child(node); first < end; first += 8) {
      const auto* children = reinterpret_cast<const std::byte*>(&bytes_[first]);
      const uint64_t others =
          read_unaligned<uint64_t>(children) ^ ones * static_cast<uint8_t>(next);
      if (const uint64_t flags = (others - ones) & ~others & ones << 7) {
        const Node found = first + static_cast<Node>(__builtin_ctzll(flags)) / 8;
        return found < end ? found : nowhere;
      }
    }
    return nowhere;
  }

  Node follow(Node node, std::string_view text) const {
    for (size_t i = 0; i < text.size() && node != nowhere; ++i) node = child(node, text[i]);
    return node;
  }

 private:
  struct Links {
    Node first_child;
    WordId id;
    float best_weight;
  };

  std::vector<Links> nodes_;  // with a sentinel at the end, for end_of_children()
  std::vector<char> bytes_;   // the byte that leads to each node, then padding for child()
  std::vector<uint8_t> bytes_to_word_;
};

}  // namespace ctc_op::decode

// The constraint that the whole text matches a regular expression.
#pragma once

#include <vector>

#include "term.h"

namespace ctc_op::decode {

// A deterministic automaton over characters, with each state's distance from acceptance.
class Pattern {
 public:
  using Node = uint32_t;
  static constexpr Node start = 0, dead = ~Node{0};

  explicit Pattern(const ctc_op_pattern& given);

  // A symbol is a set of characters that have the same transitions. A character that cannot occur
  // in any matching text has `no_symbol`.
  static constexpr int32_t no_symbol = -1;
  int32_t symbol_of(uint32_t point) const { return run_of(point)->symbol; }

  // The node reached from `node` by a code point from `first` to `last` inclusive. If they lead to
  // different nodes, returns the one nearest to acceptance.
  Node next(Node node, uint32_t first, uint32_t last) const;

  // The fewest characters that lead to acceptance. Only `dead` has no way there.
  uint32_t distance(Node node) const { return node == dead ? UINT32_MAX : distances_[node]; }

 private:
  // A range of code points with the same symbol. It ends where the next run starts.
  struct Run {
    uint32_t first;
    int32_t symbol;
  };

  std::vector<Run>::const_iterator run_of(uint32_t point) const;

  const size_t symbols_;
  std::vector<Run> runs_;
  std::vector<Node> transitions_;  // [nodes, symbols]
  std::vector<uint32_t> distances_;
};

struct PatternState {
  Pattern::Node node;
  // Byte tokens spell a character in parts. These are the bits of its code point so far, how many
  // bytes it has in all, and how many of those are still to come.
  uint32_t bits : 24, bytes : 3, bytes_left : 3;
  // The space after a word is part of the text only once another word follows.
  uint32_t is_after_word : 1;
};

class PatternTerm : public Term<PatternState> {
 public:
  using State = PatternState;

  explicit PatternTerm(const Pattern& pattern) : pattern_(pattern) {}

  static State start() { return {Pattern::start, 0, 0, 0, false}; }
  double append(State& state, const Piece& piece, OpenWord) const;
  double end_word(State& state, OpenWord) const;
  double end_text(const State& state) const { return is_accepted(state) ? 0 : forbidden; }
  uint32_t distance_to_end(const State& state, OpenWord) const;

  static uint64_t state_hash(const State& state, OpenWord) {
    const uint32_t part = state.bytes_left ? state.bits * 32u + state.bytes * 4u : 0;
    return uint64_t{state.node} << 32 | (part + state.bytes_left) << 1 | state.is_after_word;
  }

 private:
  bool is_accepted(const State& state) const { return pattern_.distance(state.node) == 0; }
  Pattern::Node after_space(const State& state) const {
    return pattern_.next(state.node, ' ', ' ');
  }
  Pattern::Node after_character(const State& state) const;

  const Pattern& pattern_;
};

}  // namespace ctc_op::decode

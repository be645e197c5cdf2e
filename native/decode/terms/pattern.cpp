#include "pattern.h"

#include <algorithm>

namespace ctc_op::decode {
namespace {

constexpr uint32_t most_bytes = longest_character;
// The lowest code point that takes this many bytes.
constexpr uint32_t first_with_bytes[most_bytes + 1] = {0, 0, 0x80, 0x800, 0x10000};

// Adds a byte to the character that is being spelled. False if UTF-8 does not allow it there.
bool add_byte(PatternState& state, uint8_t byte) {
  const auto leading_ones = static_cast<uint32_t>(__builtin_clz(~(uint32_t{byte} << 24)));
  const uint32_t payload = byte & 0x7fu >> leading_ones;
  if (state.bytes_left > 0) {
    state.bits = state.bits << 6 | payload;
    --state.bytes_left;
    return leading_ones == 1;
  }
  if (leading_ones == 1 || leading_ones > most_bytes) return false;
  state.bits = payload;
  state.bytes = std::max(leading_ones, 1u);
  state.bytes_left = state.bytes - 1;
  return true;
}

}  // namespace

Pattern::Pattern(const ctc_op_pattern& given)
    : symbols_(given.symbols),
      transitions_(given.transitions, given.transitions + given.states * given.symbols),
      distances_(given.states, UINT32_MAX) {
  // Breadth first, backwards from the accepting nodes.
  std::vector<std::vector<Node>> sources(given.states);
  for (size_t i = 0; i < transitions_.size(); ++i) {
    sources[transitions_[i]].push_back(static_cast<Node>(i / symbols_));
  }
  std::vector<Node> queue;
  const auto reach = [&](Node node, uint32_t distance) {
    if (distances_[node] != UINT32_MAX) return;
    distances_[node] = distance;
    queue.push_back(node);
  };
  for (Node node = 0; node < given.states; ++node) {
    if (given.accepts[node]) reach(node, 0);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const Node source : sources[queue[i]]) reach(source, distances_[queue[i]] + 1);
  }
  std::vector<bool> is_usable(symbols_);
  for (size_t i = 0; i < transitions_.size(); ++i) {
    if (distances_[transitions_[i]] == UINT32_MAX) transitions_[i] = dead;
    if (transitions_[i] != dead) is_usable[i % symbols_] = true;
  }
  for (size_t i = 0; i < given.runs; ++i) {
    const int32_t symbol = given.run_symbols[i];
    const bool has_symbol = symbol != no_symbol && is_usable[static_cast<size_t>(symbol)];
    const Run run{static_cast<uint32_t>(given.run_starts[i]), has_symbol ? symbol : no_symbol};
    if (runs_.empty() || runs_.back().symbol != run.symbol) runs_.push_back(run);
  }
}

std::vector<Pattern::Run>::const_iterator Pattern::run_of(uint32_t point) const {
  const auto is_before = [](uint32_t other, const Run& run) { return other < run.first; };
  return std::upper_bound(runs_.begin(), runs_.end(), point, is_before) - 1;
}

Pattern::Node Pattern::next(Node node, uint32_t first, uint32_t last) const {
  if (node == dead || first > last) return dead;
  Node nearest = dead;
  for (auto run = run_of(first); run != runs_.end() && run->first <= last; ++run) {
    if (run->symbol == no_symbol) continue;
    const Node target = transitions_[node * symbols_ + static_cast<size_t>(run->symbol)];
    if (distance(target) < distance(nearest)) nearest = target;
  }
  return nearest;
}

// The node to which the current character leads. If some of its bytes are still missing, this is
// the node nearest to acceptance among all its possible completions.
Pattern::Node PatternTerm::after_character(const State& state) const {
  const uint32_t bits = state.bits, shift = 6u * state.bytes_left;
  const uint32_t first = std::max(bits << shift, first_with_bytes[state.bytes]);
  return pattern_.next(state.node, first, ((bits + 1) << shift) - 1);
}

double PatternTerm::append(State& state, const Piece& piece, OpenWord) const {
  for (const char byte : piece.written.text) {
    if (state.is_after_word) state = {after_space(state), 0, 0, 0, false};
    if (!add_byte(state, static_cast<uint8_t>(byte))) return forbidden;
    const Pattern::Node next = after_character(state);
    if (next == Pattern::dead) return forbidden;
    if (state.bytes_left == 0) state.node = next;
  }
  return 0;
}

double PatternTerm::end_word(State& state, OpenWord) const {
  state.is_after_word = true;
  const bool may_end = is_accepted(state) || after_space(state) != Pattern::dead;
  return may_end && state.bytes_left == 0 ? 0 : forbidden;
}

// The distance is in bytes, with each missing character counted as four, the most that UTF-8 needs.
// That way it also falls with each byte of a character that is spelled in several tokens.
uint32_t PatternTerm::distance_to_end(const State& state, OpenWord) const {
  if (state.bytes_left > 0) {
    return most_bytes * pattern_.distance(after_character(state)) + state.bytes_left;
  }
  const bool needs_space = state.is_after_word && !is_accepted(state);
  return most_bytes * pattern_.distance(needs_space ? after_space(state) : state.node);
}

}  // namespace ctc_op::decode

#include "trie.h"

#include <algorithm>
#include <cmath>

namespace ctc_op::decode {

Trie::Trie(std::vector<Entry> entries, Poller& poller) : bytes_{0} {
  std::sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
    poller.count(20);
    if (const int order = a.text.compare(b.text)) return order < 0;
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  });
  // Each node of a level stands for the run of entries that start with its text.
  struct Run {
    size_t first, end;
  };
  std::vector<Run> level{{0, entries.size()}}, next;
  for (size_t depth = 0; !level.empty(); ++depth, level.swap(next), next.clear()) {
    for (const Run run : level) {
      poller.count(static_cast<int64_t>(20 * (run.end - run.first)));
      const auto ends_here = [&](size_t i) {
        return i < run.end && entries[i].text.size() == depth;
      };
      size_t i = run.first;
      float best_weight = -INFINITY;
      for (size_t j = i; j < run.end; ++j) best_weight = std::max(best_weight, entries[j].weight);
      const WordId id = ends_here(i) ? entries[i].id : no_word;
      nodes_.push_back({static_cast<Node>(bytes_.size()), id, best_weight});
      while (ends_here(i)) ++i;
      while (i < run.end) {
        const size_t first = i;
        bytes_.push_back(entries[i].text[depth]);
        while (i < run.end && entries[i].text[depth] == bytes_.back()) ++i;
        next.push_back({first, i});
      }
    }
  }
  nodes_.push_back({static_cast<Node>(bytes_.size()), no_word, 0});
  nodes_.shrink_to_fit();
  bytes_.resize(bytes_.size() + 8);

  bytes_to_word_.resize(size());
  for (Node node = size(); node-- > 0;) {
    poller.count(5);
    uint32_t fewest = is_word(node) ? 0 : 255;
    for (Node below = first_child(node); below < end_of_children(node); ++below) {
      fewest = std::min(fewest, bytes_to_word(below) + 1);
    }
    bytes_to_word_[node] = static_cast<uint8_t>(fewest);
  }
}

}  // namespace ctc_op::decode

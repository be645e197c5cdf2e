// What can be read from a search, while it runs and at its end.
#include <queue>

#include "search.h"

namespace ctc_op::decode {

// Only the labels that have changed since the last call are spelled.
std::string_view Search::text() {
  if (beam_.empty()) return {};
  std::vector<NodeId> unshown;
  for (NodeId id = beam_[0].node; id != none; id = tree_[id].parent) {
    while (!shown_.empty() && shown_.back().node > id) shown_.pop_back();
    if (!shown_.empty() && shown_.back().node == id) break;
    unshown.push_back(id);
  }
  text_.go_back(shown_.empty() ? Text::Place{0, false} : shown_.back().end);
  for (; !unshown.empty(); unshown.pop_back()) {
    const int32_t label = tree_[unshown.back()].label;
    if (label != no_label) text_.append(decoder_.piece(label));
    shown_.push_back({unshown.back(), text_.end()});
  }
  return text_.view();
}

size_t Search::add_shared_labels(Route& route) {
  if (beam_.empty()) return 0;
  // Find the lowest common ancestor of the beam's nodes. A parent has a lower id than its children,
  // so it is enough to replace the node with the highest id by its parent until one node is left.
  std::priority_queue<NodeId> nodes;
  for (const Prefix& prefix : beam_) nodes.push(prefix.node);
  size_t agreed_frames = frame_;
  while (nodes.size() > 1) {
    const NodeId id = nodes.top();
    nodes.pop();
    if (nodes.top() == id) continue;
    if (!tree_[id].is_junction()) agreed_frames = std::min<size_t>(agreed_frames, tree_[id].frame);
    nodes.push(tree_[id].parent);
  }
  std::vector<NodeId> added;
  for (NodeId id = nodes.top(); id > shared_; id = tree_[id].parent) {
    if (!tree_[id].is_junction()) added.push_back(id);
  }
  for (; !added.empty(); added.pop_back()) tree_.add_to_route(route, added.back());
  shared_ = nodes.top();
  return agreed_frames;
}

std::vector<Hypothesis> Search::finish(size_t count, Poller& poller) {
  std::vector<PrefixTree::End> ends;
  const double log_scale = log_scale_ + std::log(scale_);
  for (const Prefix& prefix : beam_) {
    poller.count(100);
    const double applied_score = static_cast<double>(prefix.applied_score) / steps_per_nat;
    const double ctc_score = std::log(prefix.mass()) - applied_score + log_scale;
    const double score = ctc_score + scorer_.finish(prefix.state);
    if (score > forbidden) ends.push_back({prefix.node, score, ctc_score});
  }
  // Each route is scored again from its labels, because a detour's deficit can be inexact. A pruned
  // model may list "a b c" but not "a b". The state hash after "a b" then leaves out "a", although
  // "a" still changes the probability of "c".
  std::vector<Hypothesis> hypotheses;
  for (Route& route : tree_.best_routes(ends, std::min(count, pruning_.width), poller)) {
    Scorer scorer(decoder_);
    Scorer::State state = scorer.start();
    Text text;
    for (const int64_t label : route.labels) {
      poller.count(50);
      const Piece& piece = decoder_.piece(static_cast<int32_t>(label));
      if (piece.begins_word) scorer.end_word(state);
      scorer.append(state, piece);
      text.append(piece);
    }
    const double score = route.ctc_score + scorer.finish(state);
    if (score > forbidden) hypotheses.push_back({std::move(route), std::move(text), score});
  }
  std::stable_sort(hypotheses.begin(), hypotheses.end(),
                   [](const Hypothesis& a, const Hypothesis& b) { return a.score > b.score; });
  return hypotheses;
}

}  // namespace ctc_op::decode

#include "prefix_tree.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace ctc_op::decode {

// For each node, the least total deficit of a route from it to a prefix in the beam, or infinity if
// there is no such route. A route may take a detour only if its total deficit stays under `limit`.
std::vector<double> PrefixTree::least_deficits(double limit) const {
  std::vector<double> deficits(nodes_.size(), INFINITY);
  for (size_t id = nodes_.size(); id-- > 1;) {
    const Node& node = nodes_[id];
    const double deficit = node.slot != none ? deficits[id] = 0 : deficits[id];
    deficits[node.parent] = std::min(deficits[node.parent], deficit);
    if (!node.is_junction()) continue;
    const Detour& detour = detours_[node.frame];
    if (deficit + detour.deficit < limit) {
      deficits[detour.node] = std::min(deficits[detour.node], deficit + detour.deficit);
    }
  }
  return deficits;
}

std::vector<NodeId> PrefixTree::collect(size_t most_detours) {
  double limit = INFINITY;
  std::vector<double> deficits = least_deficits(limit), with_detour;
  const auto deficit_with_detour = [&](size_t id) {
    return deficits[id] + detours_[nodes_[id].frame].deficit;
  };
  for (size_t id = 1; id < nodes_.size(); ++id) {
    if (nodes_[id].is_junction()) with_detour.push_back(deficit_with_detour(id));
  }
  if (with_detour.size() > most_detours) {
    const auto first_dropped = with_detour.begin() + static_cast<ptrdiff_t>(most_detours);
    std::nth_element(with_detour.begin(), first_dropped, with_detour.end());
    limit = *first_dropped;
    deficits = least_deficits(limit);
  }

  PrefixTree kept(nodes_.size());
  kept[root].slot = nodes_[root].slot;
  kept[root].last_frame = nodes_[root].last_frame;
  std::vector<NodeId> new_ids(nodes_.size(), none);
  new_ids[root] = root;
  for (size_t id = 1; id < nodes_.size(); ++id) {
    if (deficits[id] == INFINITY) continue;
    const Node& node = nodes_[id];
    const NodeId parent = new_ids[node.parent];
    if (!node.is_junction()) {
      new_ids[id] = kept.add(parent, node.label, node.frame);
    } else if (deficit_with_detour(id) < limit) {
      Detour detour = detours_[node.frame];
      detour.node = new_ids[detour.node];
      new_ids[id] = kept.add_junction(parent, detour);
    } else {
      new_ids[id] = parent;
    }
    Node& copy = kept[new_ids[id]];
    copy.slot = node.slot;
    copy.last_frame = std::max(copy.last_frame, node.last_frame);
  }
  *this = std::move(kept);
  return new_ids;
}

// The k shortest paths, as in Eppstein (1998). A route is defined by its end and by the junctions
// at which it takes the detour. Leaving out its earliest detour gives a route that is no worse. So
// all routes are found in order of score, by adding one earlier detour to each that has been found.
std::vector<Route> PrefixTree::best_routes(const std::vector<End>& ends, size_t count,
                                           Poller& poller) const {
  struct Choice {
    End end;
    uint32_t base;    // the index in `chosen` of the route that this one varies, or `none`
    NodeId junction;  // where it takes one more detour than that route
  };
  const auto is_worse = [](const Choice& a, const Choice& b) {
    if (a.end.score != b.end.score) return a.end.score < b.end.score;
    if (a.end.node != b.end.node) return a.end.node > b.end.node;
    return a.base != b.base ? a.base > b.base : a.junction > b.junction;
  };
  std::priority_queue<Choice, std::vector<Choice>, decltype(is_worse)> waiting(is_worse);
  for (const End& end : ends) waiting.push({end, none, none});

  std::vector<Choice> chosen;
  std::vector<Route> routes;
  while (routes.size() < count && !waiting.empty()) {
    const Choice choice = chosen.emplace_back(waiting.top());
    waiting.pop();
    // The junctions at which this route takes the detour. The walk below goes from the route's end
    // to the root, and meets the last element first.
    std::vector<NodeId> turns;
    for (const Choice* c = &choice; c->base != none; c = &chosen[c->base]) {
      turns.push_back(c->junction);
    }
    Route& route = routes.emplace_back(Route{{}, {}, choice.end.ctc_score});
    for (NodeId id = choice.end.node, next; id != root; id = next) {
      const Node& node = nodes_[id];
      poller.count(20);
      next = node.parent;
      if (!node.is_junction()) {
        add_to_route(route, id);
      } else if (!turns.empty() && turns.back() == id) {
        turns.pop_back();
        next = detours_[node.frame].node;
      } else if (turns.empty() && routes.size() < count) {
        const Detour& detour = detours_[node.frame];
        const End end{choice.end.node, choice.end.score - detour.deficit,
                      choice.end.ctc_score - detour.ctc_deficit};
        waiting.push({end, static_cast<uint32_t>(chosen.size() - 1), id});
      }
    }
    std::reverse(route.labels.begin(), route.labels.end());
    std::reverse(route.frames.begin(), route.frames.end());
  }
  return routes;
}

}  // namespace ctc_op::decode

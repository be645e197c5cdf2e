// The sequences of labels that a search has had in its beam, as a tree.
//
// When the search recombines two prefixes, the better one gets a junction: a node without a label,
// which remembers the worse prefix as its detour. Whatever follows the junction may also follow the
// detour, with a score that is lower by a known deficit. So the tree is a lattice, and holds many
// more hypotheses than the beam.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

#include "../common/interruption.h"

namespace ctc_op::decode {

// A node's parent and its detour always have lower ids than the node itself.
using NodeId = uint32_t;
inline constexpr uint32_t none = ~uint32_t{0};
inline constexpr int32_t no_label = -1;

struct Node {
  NodeId parent;   // `none` for the root
  int32_t label;   // `no_label` for the root and for a junction
  uint32_t frame;  // when the prefix first entered the beam; for a junction, its detour's index
  uint32_t slot = none;     // the prefix's index in the beam, or `none` if it is not in the beam
  uint32_t last_frame = 0;  // the frame at which the prefix last left the beam
  NodeId first_child = none, next_sibling = none;

  bool is_junction() const { return label == no_label && parent != none; }
};

struct Detour {
  NodeId node;
  // How much lower the total score and the CTC score are by way of the detour. `deficit` is never
  // negative, but `ctc_deficit` can be.
  double deficit, ctc_deficit;
};

// The range of frames in which the search could have appended one label of a route.
struct LabelFrames {
  uint32_t first;  // the first frame at which the prefix that ends with the label was in the beam
  uint32_t last;   // the last frame at which the prefix before the label was in the beam
};

// One hypothesis's labels: a path from the root, which may take detours at junctions.
struct Route {
  std::vector<int64_t> labels;
  std::vector<LabelFrames> frames;  // of each label
  double ctc_score;
};

class PrefixTree {
 public:
  static constexpr NodeId root = 0;

  // Where a hypothesis may end.
  struct End {
    NodeId node;
    double score, ctc_score;
  };

  explicit PrefixTree(size_t capacity) : nodes_{{none, no_label, 0}} { nodes_.reserve(capacity); }

  size_t size() const { return nodes_.size(); }
  Node& operator[](NodeId id) { return nodes_[id]; }

  NodeId child(NodeId parent, int32_t label) const {
    NodeId id = nodes_[parent].first_child;
    while (id != none && nodes_[id].label != label) id = nodes_[id].next_sibling;
    return id;
  }

  NodeId add(NodeId parent, int32_t label, uint32_t frame) {
    const auto id = static_cast<NodeId>(nodes_.size());
    if (id == none) throw std::bad_alloc();
    nodes_.push_back({parent, label, frame, none, 0, none, nodes_[parent].first_child});
    return nodes_[parent].first_child = id;
  }

  NodeId add_junction(NodeId parent, const Detour& detour) {
    detours_.push_back(detour);
    return add(parent, no_label, static_cast<uint32_t>(detours_.size() - 1));
  }

  // Appends a node's label to the route.
  void add_to_route(Route& route, NodeId id) const {
    const Node &node = nodes_[id], &parent = nodes_[node.parent];
    route.labels.push_back(node.label);
    route.frames.push_back({node.frame, parent.slot == none ? parent.last_frame : UINT32_MAX});
  }

  // Garbage collection. Keeps the `most_detours` detours whose routes have the least deficit, and
  // the nodes that lie on a route to a prefix in the beam. Returns the new id for each old id, or
  // `none` for a node on no such route. A junction that loses its detour is merged into its parent.
  std::vector<NodeId> collect(size_t most_detours);

  // The best `count` routes to any of `ends`, best first.
  std::vector<Route> best_routes(const std::vector<End>& ends, size_t count, Poller& poller) const;

 private:
  std::vector<double> least_deficits(double limit) const;

  std::vector<Node> nodes_;
  std::vector<Detour> detours_;
};

}  // namespace ctc_op::decode

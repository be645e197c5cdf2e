// Aligns a hypothesis: finds the frames of each label, from the likeliest path through the frames'
// candidates.
//
// This is the Viterbi algorithm with beam pruning, so its time and memory grow with the number of
// frames, and not with frames times labels. At each frame it keeps the states of those prefixes of
// the hypothesis that the search had in its beam then, which ensures that some path reaches the
// end. It keeps any other state only while that is close to them, both in score and in position.
//
// What it keeps at a frame does not depend on any later frame or label. So a stream can run it on
// the first labels alone, and the times that it settles are exactly those of the final hypothesis.
#pragma once

#include "../include/private/decode.h"
#include "frames.h"
#include "prefix_tree.h"

namespace ctc_op::decode {

class BestPath {
 public:
  // `frames` and `route` may both grow between calls.
  BestPath(const Frames& frames, const Route& route) : frames_(frames), route_(route) {}

  // For a route that is complete. Afterwards each of its labels has a span.
  void finish(Poller& poller);

  // For a route that may still get more labels, none of which starts before frame `end`. Adds the
  // spans that no further frame or label can change.
  void settle(size_t end, Poller& poller);

  // The spans that are final so far, one for each of the route's first labels.
  Slice<ctc_op_span> spans() const { return {spans_.data(), spans_.data() + finished_spans_}; }

 private:
  // Where one frame's back-pointers are in `moves_`.
  struct Column {
    size_t top;       // the frame's highest state
    size_t top_move;  // the index of that state's back-pointer; the lower states' follow in turn
  };

  void add_column(Poller& poller);
  void prune(size_t t);
  void trace_back(size_t columns, size_t state);
  size_t state_before(size_t column, size_t state) const;
  int32_t class_of(size_t state) const;
  size_t frames_done() const { return traced_ + columns_.size(); }

  const Frames& frames_;
  const Route& route_;

  // State 2i is the blank before label i, and state 2i + 1 is that label.
  std::vector<double> scores_{0};  // of the best path to each state, after the last frame
  size_t low_ = 0, high_ = 0;      // only the states low_..high_ are active
  // The lengths of the route's shortest and longest prefix that were in the search's beam at the
  // last frame processed.
  size_t shortest_ = 0, longest_ = 0;

  size_t traced_ = 0;            // how many frames have been traced back into `spans_`
  std::vector<Column> columns_;  // one for each later frame
  std::vector<uint8_t> moves_;   // back-pointers: how many states (0 to 2) the path advanced
  size_t next_try_ = 0;          // the number of columns at which `settle` next looks back
  std::vector<double> log_probabilities_;  // of each class in the frame at hand

  std::vector<ctc_op_span> spans_;
  size_t finished_spans_ = 0;
};

}  // namespace ctc_op::decode

// The frames of each label of a hypothesis, from its likeliest path through the frames' candidates.
//
// This is the Viterbi algorithm with beam pruning, so that its time and memory grow with the frames
// alone. It keeps every state that the search itself had in its beam at that frame, which ensures
// that some path reaches the end. It keeps other states only while they are close to those.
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
  // Both may grow between calls.
  BestPath(const Frames& frames, const Route& route) : frames_(frames), route_(route) {}

  // For a route that is complete. Afterwards each of its labels has a span.
  void finish(Poller& poller);

  // For a route that may go on, though not before frame `end`. Adds the spans that no further frame
  // or label can change.
  void settle(size_t end, Poller& poller);

  // Those of the route's first labels.
  Slice<ctc_op_span> spans() const { return {spans_.data(), spans_.data() + finished_spans_}; }

 private:
  // Of one frame.
  struct Column {
    size_t top;       // its highest state
    size_t top_move;  // where `moves_` has that state; the states below it follow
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
  size_t low_ = 0, high_ = 0;      // no other states have a path
  // The lengths of the route's shortest and longest prefix that the search still had at that frame.
  size_t shortest_ = 0, longest_ = 0;

  size_t traced_ = 0;            // the frames whose states are known, and are in `spans_`
  std::vector<Column> columns_;  // of the frames after those
  std::vector<uint8_t> moves_;   // how many states lower each one's best path was a frame before
  size_t next_try_ = 0;          // the number of columns at which `settle` next looks back
  std::vector<double> log_probabilities_;  // of each class in the frame at hand

  std::vector<ctc_op_span> spans_;
  size_t finished_spans_ = 0;
};

}  // namespace ctc_op::decode

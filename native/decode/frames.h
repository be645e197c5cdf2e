// The few classes of each frame that are worth trying. The search reads nothing else of the scores,
// and neither does the best path of a hypothesis, which may be asked for long after.
#pragma once

#include <algorithm>
#include <vector>

#include "../common/batch.h"
#include "../common/interruption.h"

namespace ctc_op::decode {

// In nats. The search works with plain probabilities in doubles, which end a little further down.
inline constexpr double widest_threshold = 700;

struct Candidate {
  double probability;  // over that of the frame's likeliest class; never 0
  int32_t label;
};

inline bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.probability != b.probability ? a.probability > b.probability : a.label < b.label;
}

struct Frame {
  const Candidate *first, *last;  // at least one, the likeliest first

  const Candidate* begin() const { return first; }
  const Candidate* end() const { return last; }
  size_t size() const { return static_cast<size_t>(last - first); }
};

// Frames with all their classes. Under a constraint, which classes are worth trying depends on the
// beam, so a frame waits in this form until the search comes to it.
struct WholeFrames {
  std::vector<double> gaps;       // [frames, classes]: ln P, less that of the likeliest class
  std::vector<double> log_bests;  // [frames]: ln P of the likeliest class
  size_t done = 0;

  size_t size() const { return log_bests.size() - done; }
  const double* next_gaps(int32_t classes) const {
    return &gaps[done * static_cast<size_t>(classes)];
  }

  // Moves on from the next frame, and returns its ln P of the likeliest class.
  double pop() {
    const double log_best = log_bests[done++];
    if (size() == 0) *this = {};
    return log_best;
  }
};

struct Frames {
  struct Summary {
    size_t end;       // of the frame's candidates
    double log_best;  // ln P of its likeliest class
  };

  int32_t classes = 1, blank = 0;
  std::vector<Candidate> candidates;
  std::vector<Summary> summaries;
  WholeFrames waiting;  // they come after the others

  size_t size() const { return summaries.size(); }
  size_t taken() const { return size() + waiting.size(); }

  Frame operator[](size_t t) const {
    return {candidates.data() + (t ? summaries[t - 1].end : 0),
            candidates.data() + summaries[t].end};
  }

  // Goes back to when this many were taken. Those after must not have been searched.
  void truncate(size_t frames) {
    summaries.resize(std::min(frames, size()));
    candidates.resize(summaries.empty() ? 0 : summaries.back().end);
    waiting.log_bests.resize(waiting.done + frames - size());
    waiting.gaps.resize(waiting.log_bests.size() * static_cast<size_t>(classes));
  }
};

// Asks for some frames of an utterance to be added to `frames`.
struct Selection {
  const ctc_op_batch& batch;
  const Utterance utterance;
  const int64_t first, end;
  const bool is_whole;     // whether they are to wait, with all their classes
  const double threshold;  // how many nats below the likeliest class a candidate may be
  const size_t most;       // candidates of a frame
  Frames& frames;
  Poller& poller;
};

}  // namespace ctc_op::decode

// kernels.cpp is compiled once for each instruction set. These throw the fault of a bad frame.
namespace ctc_op::cpu {
namespace baseline {
void select_candidates(const decode::Selection& selection);
}
namespace avx2 {
void select_candidates(const decode::Selection& selection);
}
namespace avx512 {
void select_candidates(const decode::Selection& selection);
}
}  // namespace ctc_op::cpu

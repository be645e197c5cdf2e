// What the decoder keeps of the scores: the few classes of each frame that are worth trying.
//
// The search reads only these classes. So does BestPath, which finds a hypothesis's word times and
// may run long after the caller has freed the scores.
#pragma once

#include <algorithm>
#include <vector>

#include "../common/batch.h"
#include "../common/interruption.h"

namespace ctc_op::decode {

// The upper limit of any pruning threshold, in nats. The search holds plain probabilities in
// doubles, which underflow a little below exp(-700).
inline constexpr double widest_threshold = 700;

struct Candidate {
  double probability;  // relative to the frame's likeliest class; never 0
  int32_t label;
};

inline bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.probability != b.probability ? a.probability > b.probability : a.label < b.label;
}

template <class Element>
struct Slice {
  const Element *first, *last;

  const Element* begin() const { return first; }
  const Element* end() const { return last; }
  size_t size() const { return static_cast<size_t>(last - first); }
};

using Frame = Slice<Candidate>;  // the likeliest first

struct Frames {
  struct Summary {
    size_t end;       // the index in `candidates` just past this frame's last
    double log_best;  // ln P of its likeliest class
  };

  int32_t classes = 1, blank = 0;
  std::vector<Candidate> candidates;
  std::vector<Summary> summaries;

  size_t size() const { return summaries.size(); }

  Frame operator[](size_t t) const {
    return {candidates.data() + (t ? summaries[t - 1].end : 0),
            candidates.data() + summaries[t].end};
  }

  void truncate(size_t frames) {
    summaries.resize(frames);
    candidates.resize(summaries.empty() ? 0 : summaries.back().end);
  }
};

// The classes that a constraint may allow somewhere. See class_groups.h.
struct ClassGroups {
  struct Run {
    int64_t first, last;  // the classes first..last-1
  };
  using Group = std::vector<Run>;

  std::vector<Group> groups;
  // Whether, after any prefix, the constraint allows either all classes of a group or none of them.
  // If so, a frame keeps only the `Selection::most` likeliest classes of each group.
  bool are_alike = false;
};

// A class of one frame that a constraint may allow.
struct Option {
  double gap;  // its ln P, less that of the frame's likeliest class; -inf if it is not to be tried
  int32_t label;
  // How many consecutive options, starting with this one, the constraint treats alike. At least 1.
  uint32_t alike;

  // Leaves the members uninitialised, so that resizing a vector does not zero elements that are
  // about to be overwritten.
  Option() {}
  Option(double given_gap, int32_t given_label, uint32_t given_alike)
      : gap(given_gap), label(given_label), alike(given_alike) {}
};

// Under a constraint, which classes are worth trying depends on the beam. So each frame is first
// kept with all of its options, until the search comes to it and chooses its candidates.
class OptionFrames {
 public:
  struct Summary {
    size_t end;  // the index in `options` just past this frame's last
    double log_best;
    double blank_gap;  // The blank is always allowed, so it is kept here and not as an option.
  };

  std::vector<Option> options;
  std::vector<Summary> summaries;

  size_t size() const { return released_ + summaries.size(); }
  const Summary& summary(size_t t) const { return summaries[t - released_]; }

  Slice<Option> operator[](size_t t) const {
    return {options.data() + (t > released_ ? summary(t - 1).end : 0),
            options.data() + summary(t).end};
  }

  void truncate(size_t frames) {
    summaries.resize(frames - released_);
    options.resize(summaries.empty() ? 0 : summaries.back().end);
  }

  // Whether it still has all frames, so that a wider search can start again from the first.
  bool has_all() const { return released_ == 0; }

  // Call this once the search has consumed all frames so far. While the number of options plus the
  // number of frames is at most `most_kept`, they are kept for a wider search. Beyond that they are
  // discarded, in this and every later call.
  void release(size_t most_kept) {
    if (has_all() && options.size() + summaries.size() <= most_kept) return;
    if (has_all() && most_kept > 0) options = std::vector<Option>();
    released_ = size();
    truncate(released_);
  }

 private:
  size_t released_ = 0;
};

// The arguments of select_candidates, which reads the frames first..end-1 of an utterance.
struct Selection {
  const ctc_op_batch& batch;
  const Utterance utterance;
  const int64_t first, end;
  // Without a constraint, each frame's candidates go to `frames`.
  const double threshold;  // how many nats below the likeliest class a candidate may be
  const size_t most;       // the most candidates per frame, or options per group of alike classes
  Frames& frames;
  // Under a constraint `groups` is not null, and each frame goes to `options` instead.
  const ClassGroups* const groups;
  OptionFrames& options;
  Poller& poller;
};

}  // namespace ctc_op::decode

// kernels.cpp is compiled once for each instruction set. Each copy throws a ctc_op_fault if it
// meets an invalid frame, such as one with a NaN.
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

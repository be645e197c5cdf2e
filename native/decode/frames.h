// What the decoder keeps of the scores: the few classes of each frame that are worth trying.
//
// The search reads nothing else of the scores. Neither does the best path of a hypothesis, which
// may be asked for long after the scores are gone.
#pragma once

#include <algorithm>
#include <vector>

#include "../common/batch.h"
#include "../common/interruption.h"

namespace ctc_op::decode {

// In nats. The search works with plain probabilities in doubles, which end a little further down.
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
    size_t end;       // of the frame's candidates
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
  // Whether the constraint allows all of a group's classes or none. If so, a frame keeps only the
  // likeliest of each group.
  bool are_alike = false;
};

// A class of one frame that a constraint may allow.
struct Option {
  double gap;  // its ln P, less that of the frame's likeliest class; -inf if it is not to be tried
  int32_t label;
  uint32_t alike;  // how many options from this one on the constraint cannot tell apart; at least 1

  Option() {}  // It sets nothing, so that a list can grow without being written twice.
  Option(double given_gap, int32_t given_label, uint32_t given_alike)
      : gap(given_gap), label(given_label), alike(given_alike) {}
};

// Under a constraint, which classes are worth trying depends on the beam. So each frame is first
// kept with all of its options, until the search comes to it and chooses its candidates.
class OptionFrames {
 public:
  struct Summary {
    size_t end;  // of the frame's options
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

  // Call this once the search has been through all frames. It frees them, unless they have no more
  // than `most_kept` options.
  void release(size_t most_kept) {
    if (has_all() && options.size() + summaries.size() <= most_kept) return;
    if (has_all() && most_kept > 0) options = std::vector<Option>();
    released_ = size();
    truncate(released_);
  }

 private:
  size_t released_ = 0;
};

// Asks for the frames first..end-1 of an utterance to be read.
struct Selection {
  const ctc_op_batch& batch;
  const Utterance utterance;
  const int64_t first, end;
  // Without a constraint, each frame's candidates go to `frames`.
  const double threshold;  // how many nats below the likeliest class a candidate may be
  const size_t most;       // candidates of a frame, or options of a group
  Frames& frames;
  // Under a constraint `groups` is not null, and each frame goes to `options` instead.
  const ClassGroups* const groups;
  OptionFrames& options;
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

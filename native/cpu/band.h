// The band: the states that a pass over the lattice visits. With a trained model they are few.
//
// A state's level is the log-probability of the paths into it. Later frames can only lower that, so
// a state that is already below the level of the final result cannot matter. But the result is not
// known until the end. So the first pass guesses it, drops the states that fall below the guess,
// and remembers the highest of them. If the result then shows that this one might have mattered,
// the pass runs again with that result in place of the guess: dropping states cannot have raised
// it. A wrong guess therefore costs time, and never accuracy.
#pragma once

#include <optional>

#include "transcript.h"

namespace ctc_op::cpu::CTC_OP_ISA {

inline constexpr double impossible = -std::numeric_limits<double>::infinity();

// `States` is a vector of pairs. States::none() has no paths, and log_bound() is at least the log
// of each pair's larger value. The lattice leaves out what all paths share, so the `offset` of the
// frames so far turns such a log into a level.
template <class Real, class States>
class Band {
 public:
  Band(Arena& arena, int64_t most_labels)
      : storage_(arena.take<States>(Transcript<Real>::vectors_for(most_labels) + 1)) {}

  // The lattice at one frame. Dropped states hold none(), as does states()[-1].
  States* states() const { return storage_ + 1; }

  // Begins a pass over `frames` of the utterance's frames. `margin` is about how far below the
  // result the dropped states must be, in nats. Without a margin, nothing is dropped.
  void start(const Utterance& utterance, int64_t frames, std::optional<double> margin) {
    std::fill_n(storage_, Transcript<Real>::vectors_for(utterance.labels) + 1, States::none());
    to_the_end = {{utterance.labels, utterance.labels + 1}, utterance.frames};
    margin_ = utterance.labels >= fewest_labels ? margin : std::nullopt;
    frames_ = frames;
    visited_ = {0, 1};
    next_try_ = block_frames;
    highest_dropped_ = impossible;
  }

  // Drops what has become hopeless before `block`, and returns the vectors that are kept. It calls
  // find_offset() only if it may drop any.
  template <class Offset>
  Range narrow(Range block, Offset find_offset) {
    Range kept = visited_;
    if (block.first > 0) kept.first = std::max(kept.first, to_the_end.at(block.first - 1).first);
    if (margin_ && block.first >= next_try_) {
      const double offset = find_offset();
      const double floor = floor_ ? *floor_ : guess_floor(kept, block.first, offset);
      while (kept.size() > 1 && drop_if_below(floor, kept.last - 1, offset)) --kept.last;
      while (kept.size() > 1 && drop_if_below(floor, kept.first, offset)) ++kept.first;
      // Guessing costs a few percent, so scores that look untrained are tried ever more rarely.
      if (floor == impossible) next_try_ = block.first + block.first / 4;
    }
    visited_ = reached_from(kept, block, to_the_end);
    return kept;
  }

  // The vectors of `cone` that paths from the `kept` ones can reach during a block.
  static Range reached_from(Range kept, Range block, Cone<Real> cone) {
    return cone.over(block).within({kept.first, kept.last + block_frames / lanes<Real>});
  }

  // The vectors to take through the block that was last given to `narrow`.
  Range visited() const { return visited_; }

  bool has_dropped() const { return highest_dropped_ > impossible; }

  // Ends a pass. The paths through dropped states, taken together, can by now have risen at most
  // `headroom` above the highest of those states.
  void finish(double offset, double headroom) {
    headroom_ = headroom;
    best_ = static_cast<double>(highest_in(visited_)) + offset;
  }

  // After a pass: no state's true level is more than log 2 above this.
  double ceiling() const { return std::max(best_, highest_dropped_ + headroom_); }

  // After a pass: whether all that it dropped would have ended at or below the level `harmless`.
  // If not, the caller runs the pass again, and that drops only what is below this level. Should
  // that fail too, the third pass drops nothing.
  bool holds(double harmless) {
    if (!(highest_dropped_ + headroom_ > harmless)) return true;  // as for a result of NaN
    constexpr double rounding = 2;  // the next result may come out a little different
    floor_ = floor_ ? impossible : harmless - headroom_ - rounding;
    return false;
  }

  Cone<Real> to_the_end{};

 private:
  // A shorter transcript is hardly wider than a band would be.
  static constexpr int64_t fewest_labels = 96;

  Real highest_in(Range vectors) const {
    Vec<Real> logs = states()[vectors.first].log_bound();
    for (int64_t v = vectors.first + 1; v < vectors.last; ++v) {
      logs = max(states()[v].log_bound(), logs);
    }
    return max_of(logs);
  }

  bool drop_if_below(double floor, int64_t v, double offset) {
    const double level = static_cast<double>(highest_in({v, v + 1})) + offset;
    if (!(level < floor)) return false;
    highest_dropped_ = std::max(highest_dropped_, level);
    states()[v] = States::none();
    return true;
  }

  // The level below which to drop states, or `impossible` to drop none. It extrapolates the best
  // state's loss after t frames to the end of the pass, and errs towards keeping too much.
  double guess_floor(Range kept, int64_t t, double offset) const {
    // Later frames may be this many times as hard, and have a burst of errors of this many nats.
    constexpr double hardness = 1.5, burst = 60;
    // At a higher loss for each label, the band would be most of the lattice anyway.
    constexpr double untrained_loss = 2;

    const Real best = highest_in(kept);
    int64_t v = kept.first;
    while (v + 1 < kept.last && !any(Vec<Int<Real>>(states()[v].log_bound() == best))) ++v;
    const double loss = -(static_cast<double>(best) + offset);
    const auto labels = static_cast<double>(v * lanes<Real>);
    // Only scores that are not normalised give a loss well below 0.
    if (v == 0 || loss < -burst || loss > untrained_loss * labels + burst) return impossible;

    // A model that writes only blanks gets through the frames cheaply, but not through the labels.
    const double labels_as_frames = labels * static_cast<double>(to_the_end.frame) /
                                    static_cast<double>(to_the_end.pairs.first);
    const double progress =
        std::min(static_cast<double>(t), labels_as_frames) / static_cast<double>(frames_);
    return -(hardness * std::max(0.0, loss) + burst) / progress - *margin_;
  }

  States* const storage_;
  std::optional<double> margin_;
  std::optional<double> floor_;  // known from an earlier pass
  int64_t frames_ = 0;
  int64_t next_try_ = 0;  // nothing is dropped before this frame
  Range visited_{};
  double highest_dropped_ = impossible, headroom_ = 0, best_ = impossible;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

// Where the path is, given the whole utterance: followed from the last frame to the first.
#pragma once

#include "columns.h"
#include "recursion.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// A value for each state, such as its occupancy, at each frame of a block.
template <class Real>
struct Trail {
  // Adds the labels' values to their classes' columns, and sets the blank's.
  __attribute__((noinline)) void add_by_class(const Transcript<Real>& transcript, int64_t blank,
                                              Range block, Column<Real>* by_class) const {
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      for (int64_t v = window.first; v < window.last; ++v) {
        const Vec<Real>* const frames = labels + v * block_frames + tile * lanes<Real>;
        const auto* const classes = reinterpret_cast<const Int<Real>*>(transcript.classes + v);
        Vec<Real> square[lanes<Real>];
#pragma GCC unroll 16
        for (int i = 0; i < lanes<Real>; ++i) square[i] = frames[i];
        transpose(square);
#pragma GCC unroll 16
        for (int k = 0; k < lanes<Real>; ++k) by_class[classes[k]].tiles[tile] += square[k];
      }
      by_class[blank].tiles[tile] = sum_of_each(blanks + tile * lanes<Real>);
    }
  }

  Range window{};                  // the vectors that hold anything at any of the frames
  Vec<Real>* labels = nullptr;     // [vectors, block_frames]
  Vec<Real> blanks[block_frames];  // the lanes of each sum to that frame's total over all blanks
};

// The occupancy of each state at one frame.
template <class Real>
class Posterior {
 public:
  Posterior(Arena& arena, int64_t most_labels)
      : states(arena.take<Occupancy<Real>>(Transcript<Real>::vectors_for(most_labels))) {}

  // Begins at the last frame.
  void start(const Transcript<Real>& transcript, Real ends_on_label) {
    const int64_t last = transcript.length, before = std::max<int64_t>(0, last - 1);
    window = {before / lanes<Real>, transcript.vectors};
    std::fill(states + window.first, states + window.last, Occupancy<Real>{});
    states[last / lanes<Real>].blank[last % lanes<Real>] = 1 - ends_on_label;
    states[before / lanes<Real>].label[before % lanes<Real>] = ends_on_label;
    trim();
  }

  // Begins with what these vectors of `states` have been given.
  void start_from_states(Range vectors) {
    window = vectors;
    trim();
  }

  // Goes from a block's last frame to the frame before its first, and leaves a trail. This trims
  // the window only once, which saves more than the wider window costs.
  __attribute__((noinline)) void walk(const Transcript<Real>& transcript,
                                      SegmentShares<Real> shares, Range block, Trail<Real>& trail) {
    Occupancy<Real>* const occupancy = states;
    const Vec<Int<Real>>* const repeats = transcript.repeats;
    Vec<Real>* const labels = trail.labels;
    Range held = window;
    for (int64_t i = block.size() - 1; i >= 0; --i) {
      Vec<Real> blanks{};
      const auto add_to_trail = [&](int64_t v, Occupancy<Real> now) CTC_OP_INLINE_LAMBDA {
        blanks += now.blank;
        labels[v * block_frames + i] = now.label;
      };
      const Vec<Real> left =
          step_backward(occupancy, held, repeats, shares.at(block.first + i), add_to_trail);
      trail.blanks[i] = blanks;
      if (left[0] > negligible<Real>) {
        occupancy[--held.first] = spilled(left);
        std::fill_n(labels + held.first * block_frames, block_frames, Vec<Real>{});
      }
    }
    trail.window = window = held;
    trim();
    normalise();
  }

  // Goes from frame t, whose shares these are, to the frame before.
  CTC_OP_INLINE void step(const Transcript<Real>& transcript, const Shares<Real>* shares,
                          int64_t t) {
    const Vec<Real> left = step_backward(states, window, transcript.repeats, shares);
    if (left[0] > negligible<Real>) states[--window.first] = spilled(left);
    trim();
    if (t % block_frames == 1) normalise();
  }

  // The vector below a window, given what step_backward says has left the window.
  static CTC_OP_INLINE Occupancy<Real> spilled(Vec<Real> left) {
    return {Vec<Real>{}, shift_down(Vec<Real>{}, left)};
  }

  // The states that lead to the window, if this is frame t.
  Cone<Real> cone(int64_t t) const {
    return {{window.first * lanes<Real>, window.last * lanes<Real>}, t};
  }

  Occupancy<Real>* const states;
  Range window{};  // the vectors of `states` that hold anything

 private:
  // Drops the negligible vectors at the window's ends, which a frame has at most a few of. States
  // that the forward pass left out hold exactly 0, so the window stays inside the shares at hand.
  CTC_OP_INLINE void trim() {
    const auto is_empty = [&](int64_t v) CTC_OP_INLINE_LAMBDA {
      return !any(Vec<Int<Real>>(states[v].blank + states[v].label > negligible<Real>));
    };
    while (window.size() > 1 && is_empty(window.last - 1)) --window.last;
    while (window.size() > 1 && is_empty(window.first)) ++window.first;
  }

  // Rounding makes the sum drift from 1.
  void normalise() {
    Vec<Real> sums{};
    for (int64_t v = window.first; v < window.last; ++v) sums += states[v].blank + states[v].label;
    const Real sum = sum_of(sums);
    for (int64_t v = window.first; v < window.last; ++v) {
      states[v] = {states[v].blank / sum, states[v].label / sum};
    }
  }
};

// For a group of frames, the sums of their states' values by class.
template <class Real>
class ClassSums {
 public:
  ClassSums(Arena& arena, int64_t classes, bool is_needed = true)
      : frames(rows_at_once(classes)),
        pitch(padded<Real>(classes)),
        rows(arena.take<Real>(is_needed ? size() : 0)) {}

  void clear_all() const { std::fill_n(rows, size(), Real{0}); }

  // Adds the `window` of `states` to the group's i-th row.
  CTC_OP_INLINE void add(int64_t i, const Transcript<Real>& transcript, int64_t blank,
                         const Occupancy<Real>* states, Range window) const {
    constexpr int piece = std::min(4, lanes<Real>);
    Real* const row = rows + i * pitch;
    Vec<Real> blanks{};
    for (int64_t v = window.first; v < window.last; ++v) {
      blanks += states[v].blank;
      const auto* labels = reinterpret_cast<const Real*>(&states[v].label);
      const int64_t first = v * lanes<Real>;
      // Spare lanes hold nothing, so rounding the count up is harmless.
      for (int64_t j = 0; j < lanes<Real> && first + j < transcript.length; j += piece) {
#pragma GCC unroll 4
        for (int64_t k = j; k < j + piece; ++k) row[transcript.class_of(first + k)] += labels[k];
      }
    }
    row[blank] = sum_of(blanks);
  }

  // Undoes `add`. The blank's entry needs no clearing, since it is overwritten.
  void clear(const Transcript<Real>& transcript) const {
    if (transcript.length * lanes<Real> >= pitch) {
      std::fill_n(rows, frames * pitch, Real{0});
      return;
    }
    for (Real* row = rows; row < rows + frames * pitch; row += pitch) {
      for (int64_t i = 0; i < transcript.length; ++i) row[transcript.class_of(i)] = 0;
    }
  }

  const int64_t frames, pitch;
  Real* const rows;  // [frames, pitch]

 private:
  // The spare vector is for loads that start anywhere in a row.
  int64_t size() const { return frames * pitch + lanes<Real>; }
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

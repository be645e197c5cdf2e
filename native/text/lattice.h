// Viterbi's recursion for a text that need not match the speech.
//
// A place is a position in the text: place i is just before label i. As in CTC, each place has a
// blank state and then a label state. A place between words differs in three ways:
//   - Its blank is a pause, which any silent class may fill, such as the word separator.
//   - It has a gap, a state that takes speech which the text does not cover.
//   - A skip leads from it to every later place between words, over words that were not spoken. A
//     skip takes no frame. Its cost is a term for its start plus a term for its end, so one running
//     maximum over the starts finds the best skip into every place.
//
// The places are striped across SIMD vectors: each lane holds one contiguous stretch of the text.
// Consecutive places are thus in the same lane of consecutive vectors, and the inner loop's running
// maximum needs no shuffles between lanes.
#pragma once

#include "frames.h"

namespace ctc_op::cpu::CTC_OP_ISA {

struct TextState {
  int64_t place;
  ctc_op_text_state kind;
};

// The score of the best path into each state of one place, or of a vector of places.
template <class Score>
struct Place {
  Score blank, gap, label;

  // The best score of a path that has reached this place without a skip: it is in this blank, this
  // gap, or the previous place's label, whose score is `label_before`.
  CTC_OP_INLINE Score standing(Score label_before) const {
    return max(max(blank, gap), label_before);
  }
};

// The scores of all places, between two frames.
using Column = std::vector<Place<Floats>>;

// The lattice restricted to a range of consecutive places. Earlier places count as unreachable.
class TextLattice {
 public:
  TextLattice(const TextTask& task, const TextFrames& frames, Range places)
      : task_(task),
        frames_(frames),
        places_(places),
        vectors_(static_cast<size_t>(padded<float>(places.size()) / lanes<float>)),
        rules_(vectors_, Rules{{}, {}, splat(-unreachable), {}}) {
    labels_.reserve(static_cast<size_t>(places.size()));
    for (int64_t i = places.first; i < places.last; ++i) labels_.push_back(label_at(i));
    std::sort(labels_.begin(), labels_.end());
    labels_.erase(std::unique(labels_.begin(), labels_.end()), labels_.end());
    const int64_t symbols = std::max<int64_t>(table_size, static_cast<int64_t>(labels_.size()));
    picked_.resize(static_cast<size_t>(padded<float>(symbols) / lanes<float>));
    for (int64_t i = places.first; i < places.last; ++i) {
      const auto [v, lane] = locate(i);
      const auto symbol = std::lower_bound(labels_.begin(), labels_.end(), label_at(i));
      rules_[v].symbol[lane] = static_cast<int32_t>(symbol - labels_.begin());
      rules_[v].repeats[lane] = repeats(i) ? -1 : 0;
      rules_[v].boundary_cost[lane] = task.text.boundary_costs[i];
      rules_[v].skip_sum[lane] = task.text.skip_sums[i];
    }
  }

  Range places() const { return places_; }

  // The column in which place i has the scores scores_of(i).
  template <class ScoresOf>
  Column column(ScoresOf scores_of) const {
    Column made(vectors_, {splat(unreachable), splat(unreachable), splat(unreachable)});
    for (int64_t i = places_.first; i < places_.last; ++i) {
      const auto [v, lane] = locate(i);
      const Place<float> scores = scores_of(i);
      made[v].blank[lane] = scores.blank;
      made[v].gap[lane] = scores.gap;
      made[v].label[lane] = scores.label;
    }
    return made;
  }

  Place<float> at(const Column& column, int64_t place) const {
    if (place < places_.first) return {unreachable, unreachable, unreachable};
    const auto [v, lane] = locate(place);
    return {column[v].blank[lane], column[v].gap[lane], column[v].label[lane]};
  }

  float at(const Column& column, TextState state) const {
    const Place<float> scores = at(column, state.place);
    if (state.kind == CTC_OP_IN_LABEL) return scores.label;
    return state.kind == CTC_OP_IN_GAP ? scores.gap : scores.blank;
  }

  // Runs the forward recursion over these frames, updating `column` in place.
  void advance(Column& column, Range frames) const {
    const Floats* const table = picked_.data();
    Floats departures = best_departures(column);
    for (int64_t t = frames.first; t < frames.last; ++t) {
      task_.poller.count(places_.size());
      frames_.pick(t, labels_, reinterpret_cast<float*>(picked_.data()));
      if (static_cast<int64_t>(labels_.size()) <= table_size) {
        departures = step(column, departures, frames_[t],
                          [table](Symbols s) CTC_OP_INLINE_LAMBDA { return lookup(table, s); });
      } else {  // Only the portable lookup supports tables with more than table_size entries.
        departures = step(column, departures, frames_[t], [table](Symbols s) CTC_OP_INLINE_LAMBDA {
          return lookup<Floats, Symbols>(table, s);
        });
      }
    }
  }

  // One step of backtracking: the state in `column` from which the best path enters `state` in the
  // next frame. A tie goes to the candidate that is considered first. That is staying in `state`,
  // so the path enters each state as early as it can.
  TextState before(const Column& column, TextState state) const {
    const int64_t i = state.place;
    Choice best = choice(column, state);
    if (state.kind == CTC_OP_IN_LABEL && repeats(i)) {
      best.consider(choice(column, {i, CTC_OP_IN_BLANK}));
      best.consider(choice(column, {i, CTC_OP_IN_GAP}));
      best.consider(skipping_to(column, i));
    } else {
      Choice arrival = arriving_at(column, i);
      if (state.kind == CTC_OP_IN_GAP)
        arrival.score -= task_.text.boundary_costs[i] + task_.text.gap_cost;
      best.consider(arrival);
    }
    return best.state;
  }

  // The state of `column` in which the best path ends.
  TextState last_state(const Column& column) const {
    const int64_t last = places_.last - 1;
    Choice best = arriving_at(column, last);
    if (const float* const end_costs = task_.text.end_costs) {
      best.score -= end_costs[last];
      for (int64_t place = places_.first; place < last; ++place) {
        const Choice earlier = standing_at(column, place);
        best.consider({earlier.state, earlier.score - end_costs[place]});
      }
    }
    return best.state;
  }

 private:
  using Symbols = Vec<int32_t>;

  struct Rules {
    Symbols symbol;        // the label's index in labels_
    Vec<int32_t> repeats;  // negative if the label equals the previous one, so needs a blank first
    Floats boundary_cost, skip_sum;
  };

  int32_t label_at(int64_t place) const {
    // The last place has no label, so the blank is a placeholder. That label state's score is never
    // used, since it could only lead to a later place.
    if (place == task_.text.label_count) return static_cast<int32_t>(blank_of(task_.batch));
    return task_.text.labels[place];
  }

  bool repeats(int64_t place) const { return place > 0 && label_at(place) == label_at(place - 1); }

  // The index of the vector that holds `place`, and its lane in that vector.
  std::pair<size_t, size_t> locate(int64_t place) const {
    // Backtracking calls this for every state that it considers, and 32-bit division is faster.
    const auto index = static_cast<uint32_t>(place - places_.first);
    const auto vectors = static_cast<uint32_t>(vectors_);
    return {index % vectors, index / vectors};
  }

  // A skip's score in two steps: `departing` applies the terms for its start, and `landing` those
  // for its end. The forward pass and backtracking both use these, so that they round identically.
  template <class Score>
  static CTC_OP_INLINE Score departing(Score standing, Score boundary_cost, Score skip_sum) {
    return standing + (skip_sum - boundary_cost);
  }
  template <class Score>
  static CTC_OP_INLINE Score landing(Score departure, Score boundary_cost, Score skip_sum,
                                     float skip_cost) {
    return departure - (skip_sum + boundary_cost + skip_cost);
  }

  // The forward pass.

  // For each place in the first vector, the score of the previous place's label. That label is in
  // the last vector, one lane lower.
  static CTC_OP_INLINE Floats labels_before(const Column& column) {
    return shift_up(splat(unreachable), column.back().label);
  }

  // For each lane, the best `departing` score among its places.
  Floats best_departures(const Column& column) const {
    Floats best = splat(unreachable), below = labels_before(column);
    for (size_t v = 0; v < vectors_; ++v) {
      best = max(best,
                 departing(column[v].standing(below), rules_[v].boundary_cost, rules_[v].skip_sum));
      below = column[v].label;
    }
    return best;
  }

  // Advances `column` by one frame. `departures` must be best_departures(column), and the result is
  // the same for the updated column.
  template <class LabelScores>
  CTC_OP_INLINE Floats step(Column& column, Floats departures, FrameScores frame,
                            LabelScores label_scores) const {
    const float skip_cost = task_.text.skip_cost, gap_cost = task_.text.gap_cost;
    // The running maximum of the `departing` scores of earlier places. Each lane starts with the
    // best of all lower lanes.
    Floats departure = splat(unreachable);
    for (int lane = 1; lane < lanes<float>; ++lane) {
      departure = shift_up(splat(unreachable), max(departure, departures));
    }
    Floats below = labels_before(column);
    Floats next_below = splat(unreachable), next_departures = splat(unreachable);
    const Rules* rules = rules_.data();
    for (Place<Floats>& place : column) {
      const Floats boundary_cost = rules->boundary_cost, skip_sum = rules->skip_sum;
      const Floats skipped = landing(departure, boundary_cost, skip_sum, skip_cost);
      const Floats standing = place.standing(below), arrived = max(standing, skipped);
      const Floats rested = max(max(place.blank, place.gap), skipped);
      const Place<Floats> next{
          arrived + (boundary_cost < -unreachable ? splat(frame.pause) : splat(frame.blank)),
          max(place.gap, arrived - (boundary_cost + gap_cost)) + frame.gap,
          max(place.label, rules->repeats < 0 ? rested : arrived) + label_scores(rules->symbol)};
      departure = max(departure, departing(standing, boundary_cost, skip_sum));
      next_departures =
          max(next_departures, departing(next.standing(next_below), boundary_cost, skip_sum));
      below = place.label;
      next_below = next.label;
      place = next;
      ++rules;
    }
    // The loop could not include skips that start from the labels before the first vector's places,
    // because those labels are in the last vector, which it updates last.
    return max(next_departures,
               departing(labels_before(column), rules_[0].boundary_cost, rules_[0].skip_sum));
  }

  // Backtracking.

  struct Choice {
    TextState state;
    float score;

    void consider(const Choice& other) {
      if (other.score > score) *this = other;
    }
  };

  Choice choice(const Column& column, TextState state) const { return {state, at(column, state)}; }

  Choice standing_at(const Column& column, int64_t place) const {
    Choice best = choice(column, {place, CTC_OP_IN_BLANK});
    best.consider(choice(column, {place, CTC_OP_IN_GAP}));
    best.consider(choice(column, {place - 1, CTC_OP_IN_LABEL}));
    return best;
  }

  Choice skipping_to(const Column& column, int64_t place) const {
    const float *const boundary_costs = task_.text.boundary_costs, *const skip_sums =
                                                                       task_.text.skip_sums;
    Choice best{{}, unreachable};
    if (std::isinf(boundary_costs[place])) return best;
    task_.poller.count(place - places_.first);
    for (int64_t from = place - 1; from >= places_.first; --from) {
      if (std::isinf(boundary_costs[from])) continue;
      const Choice start = standing_at(column, from);
      best.consider({start.state, departing(start.score, boundary_costs[from], skip_sums[from])});
    }
    return {best.state,
            landing(best.score, boundary_costs[place], skip_sums[place], task_.text.skip_cost)};
  }

  Choice arriving_at(const Column& column, int64_t place) const {
    Choice best = standing_at(column, place);
    best.consider(skipping_to(column, place));
    return best;
  }

  const TextTask& task_;
  const TextFrames& frames_;
  const Range places_;
  const size_t vectors_;
  std::vector<Rules> rules_;
  std::vector<int32_t> labels_;         // the distinct labels of these places, sorted
  mutable std::vector<Floats> picked_;  // their scores in the current frame
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

// CTC prefix scores (Watanabe et al., 2017, algorithm 2).
//
// A prefix's state has, for each t, the probability that the first t frames spell exactly the
// prefix: `total`, and the part of it in which the last frame is a blank. A further label c can
// begin at frame t after any of those paths, unless c repeats the last label and so needs the
// blank. Call that probability entering[t]. Then
//
//   P(the output starts with prefix + c) = sum over t of entering[t] * p[t](c)
//
// So a candidate costs one dot product. The recursion over frames runs only for the prefixes that a
// search keeps, with a prefix in each lane.
#pragma once

#include <utility>

#include "../arena.h"
#include "../scores.h"
#include "step.h"

namespace ctc_op::cpu::CTC_OP_ISA::prefix {

inline constexpr int width = lanes<double>;
using Probabilities = Scaled<double>;

// A probability for each frame.
struct Series {
  CTC_OP_INLINE Probabilities from(int64_t t) const {
    return {load_vector(mantissas + t), load_vector(exponents + t)};
  }

  CTC_OP_INLINE void set_from(int64_t t, Probabilities values) const {
    store(mantissas + t, values.mantissa, Whole{});
    store(exponents + t, values.exponent, Whole{});
  }

  double *mantissas, *exponents;
};

class State {
 public:
  State() = default;
  State(double* memory, int64_t frames) : memory_(memory), pitch_(prefix_pitch(frames)) {}

  bool exists() const { return memory_; }
  double& complete_score() const { return memory_[0]; }
  double& last_label() const { return memory_[1]; }
  Series total() const { return {memory_ + 2, memory_ + 2 + pitch_}; }
  Series in_blank() const { return {memory_ + 2 + 2 * pitch_, memory_ + 2 + 3 * pitch_}; }

  Series entering(int64_t label) const {
    return static_cast<double>(label) == last_label() ? in_blank() : total();
  }

 private:
  double* memory_ = nullptr;
  int64_t pitch_ = 0;
};

// A vector's worth of frames for a vector's worth of prefixes.
struct Tile {
  CTC_OP_INLINE Probabilities row(int i) const { return {mantissas[i], exponents[i]}; }

  CTC_OP_INLINE void set(int i, Probabilities values) {
    mantissas[i] = values.mantissa;
    exponents[i] = values.exponent;
  }

  CTC_OP_INLINE void swap_axes() {
    transpose(mantissas);
    transpose(exponents);
  }

  Doubles mantissas[width], exponents[width];
};

inline double log_probability(double mantissa, double exponent) {
  const double value = log_of(mantissa, exponent);
  return is_sound<double>(value, 0) ? std::min(value, 0.0) : -INFINITY;
}

class Scorer {
 public:
  Scorer(Arena& arena, const Task& task)
      : step_(*task.prefixes),
        poller_(task.poller),
        frames_(task.batch->frames),
        column_{arena.take<double>(prefix_pitch(frames_)),
                arena.take<double>(prefix_pitch(frames_))},
        first_pairs_(arena.take<int64_t>(task.batch->classes)),
        next_pairs_(arena.take<int64_t>(step_.prefix_count * step_.candidate_count)) {}

  void run(const Scores<double>& scores) {
    extend_all(scores);
    score_candidates(scores);
  }

 private:
  // A prefix whose state is being extended, a label at a time.
  struct Extension {
    State from, to;
    const int64_t *next_label, *end;
  };

  State state_of(int64_t b) const { return {step_.states[b], frames_}; }

  // A class's log-probability in frame t is its score less these two.
  double peak(int64_t t) const { return step_.log_totals[2 * t]; }
  double log_sum(int64_t t) const { return step_.log_totals[2 * t + 1]; }

  // A lane takes the next prefix as soon as its own has no label left.
  void extend_all(const Scores<double>& scores) {
    read_column(scores, scores.blank);
    Extension busy[width];
    int count = 0;
    const int64_t* labels = step_.new_labels;
    for (int64_t b = 0;;) {
      for (; count < width && b < step_.prefix_count; ++b) {
        const int64_t added = step_.new_label_counts[b];
        if (added == 0) continue;
        busy[count++] = {{step_.ancestors[b], frames_}, state_of(b), labels, labels + added};
        labels += added;
      }
      if (count == 0) return;
      poller_->count(16 * frames_);
      extend(scores, busy, count);
      for (int lane = count - 1; lane >= 0; --lane) {
        Extension& extension = busy[lane];
        extension.from = extension.to;
        extension.to.last_label() = static_cast<double>(*extension.next_label);
        if (++extension.next_label < extension.end) continue;
        const Series total = extension.to.total();
        extension.to.complete_score() =
            log_probability(total.mantissas[frames_], total.exponents[frames_]);
        extension = busy[--count];
      }
    }
  }

  // Adds one label to each of `count` prefixes, while the column holds the blank's probabilities:
  //
  //   in_label[t + 1] = (in_label[t] + entering[t]) * p[t](label)
  //   in_blank[t + 1] = (in_label[t] + in_blank[t]) * p[t](blank)
  void extend(const Scores<double>& scores, const Extension* busy, int count) const {
    Vec<Int<double>> labels{};
    Series entering[width] = {};
    Probabilities in_label = Probabilities::zero(), in_blank = Probabilities::zero();
    for (int lane = 0; lane < count; ++lane) {
      labels[lane] = *busy[lane].next_label;
      if (busy[lane].from.exists()) {
        entering[lane] = busy[lane].from.entering(labels[lane]);
      } else {
        in_blank.exponent[lane] = 0;  // Before the first frame, the empty prefix is certain.
      }
    }
    scores.read([&](auto row_at) {
      for (int64_t first = 0; first <= frames_; first += width) {
        Tile entered, totals, blanks;
        for (int lane = 0; lane < width; ++lane) {
          const Series series = entering[lane];
          entered.set(lane, series.mantissas ? series.from(first) : Probabilities::zero());
        }
        entered.swap_axes();
        for (int i = 0; i < width; ++i) {
          const int64_t t = first + i;
          const Probabilities total = in_label + in_blank;
          totals.set(i, total);
          blanks.set(i, in_blank);
          if (t >= frames_) continue;
          const Doubles own = masked<double>(row_at(t).gather(labels));
          const Probabilities of_label = scaled_exp(own - peak(t), splat(log_sum(t)));
          const Probabilities of_blank{splat(column_.mantissas[t]), splat(column_.exponents[t])};
          in_label = normalised((in_label + entered.row(i)) * of_label);
          in_blank = normalised(total * of_blank);
        }
        totals.swap_axes();
        blanks.swap_axes();
        for (int lane = 0; lane < count; ++lane) {
          busy[lane].to.total().set_from(first, totals.row(lane));
          busy[lane].to.in_blank().set_from(first, blanks.row(lane));
        }
      }
    });
  }

  // The pairs of a prefix and a candidate are taken by class, so that each class is read once.
  void score_candidates(const Scores<double>& scores) {
    const int64_t pairs = step_.prefix_count * step_.candidate_count;
    if (pairs == 0) return;
    std::fill_n(first_pairs_, scores.classes, -1);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      next_pairs_[pair] = std::exchange(first_pairs_[step_.candidates[pair]], pair);
    }
    for (int64_t c = 0; c < scores.classes; ++c) {
      if (first_pairs_[c] >= 0) read_column(scores, c);
      for (int64_t pair = first_pairs_[c]; pair >= 0; pair = next_pairs_[pair]) {
        poller_->count(frames_);
        step_.scores[pair] = log_dot(state_of(pair / step_.candidate_count).entering(c), column_);
      }
    }
  }

  // Fills the column with class c's probabilities, and with zeros past the last frame.
  void read_column(const Scores<double>& scores, int64_t c) const {
    scores.read([&](auto row_at) {
      for (int64_t t = 0; t < frames_; ++t) {
        column_.mantissas[t] = row_at(t).at(c) - peak(t);
        column_.exponents[t] = log_sum(t);
      }
    });
    for (int64_t t = frames_; t < prefix_pitch(frames_); ++t) {
      column_.mantissas[t] = -INFINITY;
      column_.exponents[t] = 0;
    }
    // The two arrays now hold the arguments of scaled_exp, whose results replace them.
    for (int64_t t = 0; t < frames_; t += width) {
      column_.set_from(
          t, scaled_exp(load_vector(column_.mantissas + t), load_vector(column_.exponents + t)));
    }
  }

  double log_dot(Series a, Series b) const {
    Doubles highest = Probabilities::zero().exponent, sums{};
    for (int64_t t = 0; t < frames_; t += width) {
      highest = max(highest, (a.from(t) * b.from(t)).exponent);
    }
    highest = splat(max_of(highest));
    for (int64_t t = 0; t < frames_; t += width) {
      const Probabilities term = a.from(t) * b.from(t);
      sums += with_exponent(term.mantissa, term.exponent, highest);
    }
    double sum = 0;
    for (int lane = 0; lane < width; ++lane) sum += sums[lane];
    return log_probability(sum, highest[0]);
  }

  const PrefixStep& step_;
  Poller* const poller_;
  const int64_t frames_;
  const Series column_;         // one class's probabilities
  int64_t* const first_pairs_;  // for each class, the head of a list of its pairs; -1 ends a list
  int64_t* const next_pairs_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::prefix

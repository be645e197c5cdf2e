// A large utterance is worked from both ends, so that two threads can share it.
//
// Reversing the frames and the labels leaves the paths as they were. So the later half is an
// ordinary forward pass over the reversed utterance, whose alpha is Graves's beta. Where the halves
// meet, alpha * beta gives the likelihood and the occupancy, and each half follows that back to its
// own end. Whether an utterance is halved depends on its size alone, never on the threads.
#pragma once

#include "backward.h"
#include "team.h"

namespace ctc_op::cpu::CTC_OP_ISA {

template <class Real, class Rows>
class Halves {
 public:
  Halves(Arena& arena, const Task& task) : task_(task), halves_{{arena, task}, {arena, task}} {
    const int64_t vectors = Transcript<Real>::vectors_for(task.extent.labels);
    paths_ = arena.take<Alpha<Real>>(vectors);
    crossing_ = arena.take<Shares<Real>>(vectors);
  }

  // Returns the cost, having written the live frames' gradient; or NaN, having written nothing.
  double run(const Utterance& utterance) {
    const int64_t middle = (utterance.frames / block_frames + 1) / 2 * block_frames;
    const Scores<Real> whole(*task_.batch, utterance);
    const Scores<Real> scores[2]{whole.first(middle),
                                 whole.reversed().first(utterance.frames - middle)};
    FrameTotals totals[2];
    double log_paths;
    do {
      in_both([&](Half& half, int k) { totals[k] = half.forward.run(scores[k], utterance); });
      log_paths = join(utterance, scores[1].frames);
    } while (!bands_hold(log_paths + totals[0].offset + totals[1].offset));
    const double cost = cost_from<Real>(log_paths, totals[0] + totals[1], *task_.batch, utterance);
    if (task_.goal == Goal::loss || std::isnan(cost)) return cost;

    start_posteriors();
    in_both([&](Half& half, int k) {
      const Gradient<Real> gradient(half.task, utterance, scores[k]);
      run_backward(half.forward, scores[k], half.posterior, gradient);
    });
    return cost;
  }

 private:
  struct Half {
    Half(Arena& arena, const Task& whole)
        : task(halved(whole)), forward(arena, task, 2), posterior(arena, task.extent.labels) {}

    Task task;
    Forward<Real, Rows> forward;
    Posterior<Real> posterior;
  };

  static Task halved(Task task) {
    task.extent.frames = task.extent.frames / 2 + block_frames;
    return task;
  }

  // Calls work(half, its number) for both. This thread begins with the half that it had last, which
  // is the one in its cache.
  template <class Work>
  void in_both(Work work) {
    const bool had_help = task_.member->split([&](int turn, Poller& poller) {
      const int k = turn ^ cached_;
      halves_[k].task.poller = &poller;
      work(halves_[k], k);
    });
    if (!had_help) cached_ ^= 1;
  }

  // A path that one half dropped must still pay for the other half, which lets each band be about
  // half as wide as that of a whole utterance.
  bool bands_hold(double log_likelihood) {
    Forward<Real, Rows>&earlier = halves_[0].forward, &later = halves_[1].forward;
    const bool earlier_holds = earlier.band_holds(log_likelihood, later.band.ceiling());
    return later.band_holds(log_likelihood, earlier.band.ceiling()) && earlier_holds;
  }

  // Calls copy(to, lane, from, lane) to put each state of `from` where reversing the labels takes
  // it.
  template <class States, class Copy>
  static void mirror(const States* from, States* to, int64_t labels, Copy copy) {
    constexpr size_t w = lanes<Real>;
    const auto last = static_cast<size_t>(labels);
    for (size_t i = 0, j = last; i <= last; ++i, --j) {
      copy(to[i / w].blank, i % w, from[j / w].blank, j % w);
      if (j > 0) copy(to[i / w].label, i % w, from[(j - 1) / w].label, (j - 1) % w);
    }
  }

  // Returns the log of the sum over all paths, and leaves the occupancy at the earlier half's last
  // frame in its posterior's states.
  double join(const Utterance& utterance, int64_t later_frames) {
    const Forward<Real, Rows>&earlier = halves_[0].forward, &later = halves_[1].forward;
    const int64_t vectors = later.transcript.vectors;
    const Scaled<Real> zero = Scaled<Real>::zero();
    const ScaledColumn<Real> factors =
        delay_factors<Real>(task_.batch->delay_penalty, utterance.frames, later_frames, true);
    // One more step takes beta to the earlier half's last frame, whose emissions alpha already has.
    Scaled<Real> below = zero;
    for (int64_t v = 0; v < vectors; ++v) {
      crossing_[v] = step_forward(later.alpha()[v], below, later.transcript.repeats[v], One{},
                                  One{}, Delays<Real, true>{&factors}.at(0));
    }

    // A state that one half has left behind is one that the other cannot reach, so it gets zero.
    paths_[vectors - 1] = {zero, zero};
    mirror(later.alpha(), paths_, utterance.labels, [](auto& to, size_t i, auto& from, size_t j) {
      to.mantissa[i] = from.mantissa[j];
      to.exponent[i] = from.exponent[j];
    });
    Vec<Real> exponents = splat(std::numeric_limits<Real>::lowest());
    for (int64_t v = 0; v < vectors; ++v) {
      const Alpha<Real> alpha = earlier.alpha()[v], beta = paths_[v];
      paths_[v] = {alpha.blank * beta.blank, alpha.label * beta.label};
      exponents = max(exponents, max(paths_[v].blank.exponent, paths_[v].label.exponent));
    }
    const Real exponent = max_of(exponents);
    Occupancy<Real>* const states = halves_[0].posterior.states;
    double sum = 0;
    for (int64_t v = 0; v < vectors; ++v) {
      const auto [blank, label] = paths_[v];
      states[v] = {with_exponent(blank.mantissa, blank.exponent, splat(exponent)),
                   with_exponent(label.mantissa, label.exponent, splat(exponent))};
      sum += static_cast<double>(sum_of(states[v].blank + states[v].label));
    }
    const auto mantissa = static_cast<Real>(sum);
    for (int64_t v = 0; v < vectors; ++v) {
      states[v] = {states[v].blank / mantissa, states[v].label / mantissa};
    }
    return log_of(mantissa, exponent);
  }

  void start_posteriors() {
    Posterior<Real>&earlier = halves_[0].posterior, &later = halves_[1].posterior;
    const Transcript<Real>& reversed = halves_[1].forward.transcript;
    const Range all{0, reversed.vectors};
    later.states[all.last - 1] = Occupancy<Real>{};
    mirror(earlier.states, later.states, reversed.length,
           [](auto& to, size_t i, auto& from, size_t j) { to[i] = from[j]; });
    step_backward(later.states, all, reversed.repeats, crossing_);
    earlier.start_from_states(all);
    later.start_from_states(all);
  }

  const Task& task_;
  Half halves_[2];
  int cached_ = 0;
  Alpha<Real>* paths_;      // the probability of all paths through each state
  Shares<Real>* crossing_;  // of the later half's step into the earlier half's last frame
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

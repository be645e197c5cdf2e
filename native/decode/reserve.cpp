// What keeps the whole beam from running into a dead end.
//
// Under a constraint, the likeliest classes may be forbidden. So a frame's candidates are chosen
// only when the search comes to it, and count from the likeliest class that is allowed.
//
// The prefixes with the most mass may also never become an allowed text, or owe their mass to a
// loan: the part of a hotword's bonus that is paid before the hotword is complete. So some prefixes
// are reserved, which means that they stay in the beam however far below the floor they are. They
// are chosen by their masses without loans, and are of two kinds:
//
// - A leader is the best prefix at its distance from a text that may end (see term.h).
// - While loans are large, the runners-up are the best prefixes, up to half a beam of them.
#include <functional>

#include "search.h"

namespace ctc_op::decode {
namespace {

constexpr double large_loan = 7;  // as a factor of a mass: about two nats

}  // namespace

// Adds the next waiting frame to those that have their candidates.
void Search::choose_candidates(Poller& poller) {
  const int32_t classes = frames_.classes;
  const double* const gaps = frames_.waiting.next_gaps(classes);
  const auto reserved = static_cast<int64_t>(decoder_.pattern ? leaders_.size() : 0);
  poller.count(classes * (5 + 20 * reserved));

  std::vector<Candidate>& candidates = frames_.candidates;
  const auto first = static_cast<ptrdiff_t>(candidates.size());
  const auto add = [&](int32_t c) { candidates.push_back({gaps[c] ? std::exp(gaps[c]) : 1, c}); };
  const double least =
      std::max(best_allowed(gaps) - decoder_.options.class_threshold, -widest_threshold);
  for (int32_t c = 0; c < classes; ++c) {
    if (gaps[c] >= least) add(c);
  }
  // A reserved prefix must be able to wait, and under a pattern to get nearer to its end.
  if (gaps[frames_.blank] < least && gaps[frames_.blank] >= -widest_threshold) add(frames_.blank);
  for (size_t slot = 0; decoder_.pattern && slot < beam_.size(); ++slot) {
    const int32_t c = beam_[slot].is_leader ? best_step_to_end(beam_[slot], gaps) : no_label;
    if (c != no_label && gaps[c] < least) add(c);
  }
  std::sort(candidates.begin() + first, candidates.end(), is_likelier);
  const auto is_same = [](const Candidate& a, const Candidate& b) { return a.label == b.label; };
  candidates.erase(std::unique(candidates.begin() + first, candidates.end(), is_same),
                   candidates.end());
  frames_.summaries.push_back({candidates.size(), frames_.waiting.pop()});
}

// The gap (see WholeFrames) of the likeliest class with which the best prefix can go on. If a class
// costs more than the beam's threshold, the excess is taken off its gap.
double Search::best_allowed(const double* gaps) {
  if (beam_.empty()) return 0;
  Prefix& prefix = beam_[0];
  double best = gaps[frames_.blank];
  if (prefix.on_label > prefix.on_blank) best = std::max(best, gaps[prefix.label]);
  const auto consider = [&](int32_t c) {
    if (gaps[c] <= best || prefix.mass_before(c) == 0) return;
    const Extension next = extension_of(prefix, c);
    if (next.factor == 0) return;
    const double change = static_cast<double>(next.steps) / steps_per_nat;
    best = std::max(best, gaps[c] + std::min(change + decoder_.options.beam_threshold, 0.0));
  };
  // The likeliest class is usually allowed, and then no other need be looked at.
  if (best < 0) consider(static_cast<int32_t>(std::find(gaps, gaps + frames_.classes, 0) - gaps));
  for (int32_t c = 0; c < frames_.classes && best < 0; ++c) consider(c);
  return best;
}

// The likeliest class that takes a prefix nearer to an allowed text, or `no_label`.
int32_t Search::best_step_to_end(Prefix& prefix, const double* gaps) {
  const uint32_t distance = scorer_.distance_to_end(prefix.state);
  int32_t best = no_label;
  for (int32_t c = 0; c < frames_.classes && distance > 0; ++c) {
    const bool is_better = best == no_label ? gaps[c] >= -widest_threshold : gaps[c] > gaps[best];
    if (!is_better || c == frames_.blank || prefix.mass_before(c) == 0) continue;
    const Extension next = extension_of(prefix, c);
    if (next.factor > 0 && scorer_.distance_to_end(next.state) < distance) best = c;
  }
  return best;
}

// Makes the extensions of the reserved prefixes that the floor has kept out.
void Search::extend_reserved(Frame frame, size_t old_size) {
  const size_t size = beam_.size();
  for (size_t slot = 0; slot < old_size; ++slot) {
    if (!beam_[slot].is_reserved) continue;
    double least = reserve_floor_ / loan_factor(beam_[slot]);
    // Under a constraint, any child of a leader may be the only prefix at its distance. Without
    // one there is a single leader, whose child can take its place only by having more mass.
    if (beam_[slot].is_leader) {
      least = decoder_.is_constrained() ? 0 : std::min(least, beam_[slot].next_mass());
    }
    // `probabilities_` is all zeros here, and is borrowed to flag the extensions that exist.
    const auto flag_children = [&](double flag) {
      for (size_t i = old_size; i < size; ++i) {
        if (beam_[i].parent != beam_[slot].node) continue;
        probabilities_[static_cast<size_t>(beam_[i].label)] = flag;
      }
    };
    flag_children(1);
    for (const auto [probability, label] : frame) {
      if (beam_[slot].mass() * probability < least) break;
      if (label == frames_.blank || probabilities_[static_cast<size_t>(label)] > 0) continue;
      extend(slot, label, beam_[slot].mass_before(label) * probability, DBL_MIN);
    }
    flag_children(0);
  }
}

double Search::loan_factor(const Prefix& prefix) {
  if (!decoder_.hotwords) return 1;
  return factor_of(whole_steps(-scorer_.loan(prefix.state) * steps_per_nat));
}

void Search::choose_reserved() {
  leaders_.clear();
  const double least = std::max(floor_.best() * std::exp(-widest_threshold), DBL_MIN);
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    Prefix& prefix = beam_[slot];
    prefix.is_reserved = prefix.is_leader = false;
    if (prefix.next_mass() < least) continue;
    const uint32_t distance = decoder_.is_constrained() ? scorer_.distance_to_end(prefix.state) : 0;
    const auto is_rival = [&](const Leader& leader) { return leader.distance == distance; };
    const auto found = std::find_if(leaders_.begin(), leaders_.end(), is_rival);
    Leader& rival =
        found != leaders_.end() ? *found : leaders_.emplace_back(Leader{distance, 0, slot});
    if (prefix.next_mass() <= rival.mass) continue;
    const double mass = prefix.next_mass() * loan_factor(prefix);
    if (mass > rival.mass) rival = {distance, mass, slot};
  }
  double best = 0;
  for (const Leader& leader : leaders_) {
    beam_[leader.slot].is_reserved = beam_[leader.slot].is_leader = true;
    best = std::max(best, leader.mass);
  }
  reserve_floor_ = INFINITY;
  if (best < floor_.best() / large_loan) reserve_runners_up(best);
}

// `best` is the largest mass without its loan.
void Search::reserve_runners_up(double best) {
  masses_.clear();
  for (const Prefix& prefix : beam_) masses_.push_back(prefix.next_mass() * loan_factor(prefix));
  std::vector<double> sorted = masses_;
  const auto first_out =
      sorted.begin() + static_cast<ptrdiff_t>(std::min(width_ / 2, sorted.size() - 1));
  std::nth_element(sorted.begin(), first_out, sorted.end(), std::greater<>());
  const double floor = std::max(*first_out, best * floor_.threshold());
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    beam_[slot].is_reserved |= masses_[slot] > floor;
  }
  reserve_floor_ = floor / floor_.best();
}

}  // namespace ctc_op::decode

// The reserve: extra prefixes and candidates that keep the whole beam from running into a dead end.
//
// Under a constraint, the likeliest classes may be forbidden. So a frame's candidates are chosen
// only when the search reaches that frame, and the class threshold is measured from the likeliest
// class that the best prefix is allowed to take.
//
// The prefixes with the most mass may also never become an allowed text, or owe their mass to the
// partial bonus of a hotword that they will not finish. So some prefixes are reserved, which means
// that they stay in the beam however far below the floor they are. They are chosen by their masses
// without partial bonuses, and are of two kinds:
//
// - A leader is the best prefix at its distance from a text that may end (see terms/term.h).
// - While a partial bonus is large, the runners-up are the best prefixes, up to half the beam.
#include <functional>

#include "search.h"

namespace ctc_op::decode {
namespace {

constexpr double large_partial_bonus = 7;  // as a factor of a mass: about two nats

}  // namespace

// Chooses the candidates of the next frame from its options.
void Search::choose_candidates(Poller& poller) {
  const Slice<Option> options = options_[frame_];
  const double blank_gap = options_.summary(frame_).blank_gap;
  const auto leaders = static_cast<int64_t>(decoder_.pattern ? leaders_.size() : 0);
  poller.count(static_cast<int64_t>(options.size() + 1) * (5 + 20 * leaders));

  std::vector<Candidate>& candidates = frames_.candidates;
  const auto first = static_cast<ptrdiff_t>(candidates.size());
  const auto add = [&](double gap, int32_t label) {
    candidates.push_back({gap ? std::exp(gap) : 1, label});
  };
  const double least =
      std::max(best_allowed_gap(options, blank_gap) - pruning_.class_threshold, -widest_threshold);
  for (const Option& option : options) {
    if (option.gap >= least) add(option.gap, option.label);
  }
  // Some classes are candidates even below the threshold. The blank lets a reserved prefix survive
  // the frame unchanged. Under a pattern, each leader also gets its likeliest class that brings it
  // nearer to a complete match.
  if (blank_gap >= -widest_threshold) add(blank_gap, frames_.blank);
  for (size_t slot = 0; decoder_.pattern && slot < beam_.size(); ++slot) {
    const Option* step = beam_[slot].is_leader ? best_step_to_end(beam_[slot], options) : nullptr;
    if (step && step->gap < least) add(step->gap, step->label);
  }
  std::sort(candidates.begin() + first, candidates.end(),
            [](Candidate a, Candidate b) { return is_likelier(a, b); });
  const auto is_same = [](const Candidate& a, const Candidate& b) { return a.label == b.label; };
  candidates.erase(std::unique(candidates.begin() + first, candidates.end(), is_same),
                   candidates.end());
  frames_.summaries.push_back({candidates.size(), options_.summary(frame_).log_best});
}

// The gap (see Option in frames.h) of the likeliest class that the best prefix is allowed to take.
// If appending a class lowers the prefix's score by more than the beam threshold, the excess is
// subtracted from that class's gap, so that a heavily penalised class counts as less likely.
double Search::best_allowed_gap(Slice<Option> options, double blank_gap) {
  if (beam_.empty() || blank_gap == 0) return 0;
  Prefix& prefix = beam_[0];
  double best = blank_gap;
  const auto find = [&](auto matches) {
    return std::find_if(options.first, options.last, matches);
  };
  if (prefix.on_label > prefix.on_blank) {
    const Option* repeat = find([&](const Option& option) { return option.label == prefix.label; });
    if (repeat != options.last) best = std::max(best, repeat->gap);
  }
  if (best == 0) return 0;
  // Returns false if the option turns out to be forbidden.
  const auto consider = [&](const Option& option) {
    if (option.gap <= best || prefix.mass_before(option.label) == 0) return true;
    const Extension next = extension_of(prefix, option.label);
    if (next.factor == 0) return false;
    const double change = static_cast<double>(next.steps) / steps_per_nat;
    best = std::max(best, option.gap + std::min(change + pruning_.beam_threshold, 0.0));
    return true;
  };
  // The likeliest class is usually allowed, and then no other need be looked at.
  const Option* likeliest = find([](const Option& option) { return option.gap == 0; });
  if (likeliest != options.last) consider(*likeliest);
  for (const Option* option = options.first; option != options.last && best < 0;) {
    option += consider(*option) ? 1 : option->alike;
  }
  return best;
}

// The likeliest option that takes a prefix nearer to an allowed text, or null.
const Option* Search::best_step_to_end(Prefix& prefix, Slice<Option> options) {
  const uint32_t distance = scorer_.distance_to_end(prefix.state);
  const Option* best = nullptr;
  for (const Option* group = options.first; distance > 0 && group != options.last;
       group += group->alike) {
    // The constraint treats all options of this group alike, so only the likeliest is tested.
    const Option* likeliest = best;
    for (const Option& option : Slice<Option>{group, group + group->alike}) {
      const bool is_better = option.gap > (likeliest ? likeliest->gap : -INFINITY);
      if (is_better && prefix.mass_before(option.label) > 0) likeliest = &option;
    }
    if (likeliest == best) continue;
    const Extension next = extension_of(prefix, likeliest->label);
    if (next.factor > 0 && scorer_.distance_to_end(next.state) < distance) best = likeliest;
  }
  return best;
}

// Creates the extensions of reserved prefixes that extend_prefixes() skipped as under the floor.
void Search::extend_reserved(Frame frame, size_t old_size) {
  const size_t size = beam_.size();
  for (size_t slot = 0; slot < old_size; ++slot) {
    if (!beam_[slot].is_reserved) continue;
    double least = reserve_floor_ / without_partial_bonus(beam_[slot]);
    // Under a constraint, any child of a leader may be the only prefix at its distance. Without
    // one there is a single leader, whose child can take its place only by having more mass.
    if (beam_[slot].is_leader) {
      least = decoder_.is_constrained() ? 0 : std::min(least, beam_[slot].next_mass());
    }
    // `probabilities_` is all zeros here, and serves as workspace to flag the children that exist.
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

// The factor that takes the partial bonus out of a prefix's mass.
double Search::without_partial_bonus(const Prefix& prefix) {
  if (!decoder_.hotwords) return 1;
  return factor_of(whole_steps(-scorer_.partial_bonus(prefix.state) * steps_per_nat));
}

[[gnu::flatten]] void Search::choose_reserved() {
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
    const double mass = prefix.next_mass() * without_partial_bonus(prefix);
    if (mass > rival.mass) rival = {distance, mass, slot};
  }
  double best = 0;
  for (const Leader& leader : leaders_) {
    beam_[leader.slot].is_reserved = beam_[leader.slot].is_leader = true;
    best = std::max(best, leader.mass);
  }
  reserve_floor_ = INFINITY;
  if (best < floor_.best() / large_partial_bonus) reserve_runners_up(best);
}

// Reserves up to half a beam of the prefixes with the largest masses without partial bonuses.
// `best` is the largest such mass.
[[gnu::noinline]] void Search::reserve_runners_up(double best) {
  masses_.clear();
  for (const Prefix& prefix : beam_)
    masses_.push_back(prefix.next_mass() * without_partial_bonus(prefix));
  std::vector<double> sorted = masses_;
  const auto first_out =
      sorted.begin() + static_cast<ptrdiff_t>(std::min(pruning_.width / 2, sorted.size() - 1));
  std::nth_element(sorted.begin(), first_out, sorted.end(), std::greater<>());
  const double floor = std::max(*first_out, best * floor_.threshold());
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    beam_[slot].is_reserved |= masses_[slot] > floor;
  }
  reserve_floor_ = floor / floor_.best();
}

}  // namespace ctc_op::decode

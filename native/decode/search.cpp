#include "search.h"

#include <functional>
#include <utility>

namespace ctc_op::decode {
namespace {

constexpr size_t frames_between_recombinations = 8, least_garbage = 4096;

}  // namespace

// The table is filled when the library is loaded. A static local variable would be initialised
// under a lock, and a child forked at that moment would inherit the lock held.
const Search::Factors Search::factors_ = [] {
  Factors factors{};
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = std::exp((static_cast<double>(i) - most_steps) / steps_per_nat);
  }
  return factors;
}();

Search::Search(const Decoder& decoder, Pruning pruning, Frames& frames, const OptionFrames& options)
    : decoder_(decoder),
      pruning_(pruning),
      frames_(frames),
      options_(options),
      has_reserve_(decoder.is_constrained() || decoder.hotwords),
      scorer_(decoder, pruning.is_widened),
      tree_(4 * initial_capacity),
      garbage_limit_(least_garbage),
      floor_(pruning.width, std::exp(-std::min(pruning.beam_threshold, widest_threshold))) {
  beam_.reserve(initial_capacity);
  ended_.reserve(initial_capacity);
  Prefix& empty = beam_.emplace_back(scorer_.start());
  empty.on_blank = 1;
  empty.is_reserved = empty.is_leader = has_reserve_;
  tree_[PrefixTree::root].slot = 0;
}

void Search::advance(Poller& poller) {
  if (failure_) std::rethrow_exception(failure_);
  if (frame_ == 0) beam_[0].label = frames_.blank;
  probabilities_.resize(static_cast<size_t>(frames_.classes));
  for (const size_t end = std::max(frames_.size(), options_.size()); frame_ < end; ++frame_) {
    if (frame_ == frames_.size()) choose_candidates(poller);
    const Frame frame = frames_[frame_];
    poller.count(static_cast<int64_t>(10 * (beam_.size() + 1) * frame.size()));
    try {
      if (!beam_.empty()) step(frame);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }
}

void Search::step(Frame frame) {
  log_scale_ += frames_.summaries[frame_].log_best;
  const bool has_only_blank = frame.size() == 1 && frame.first->label == frames_.blank;
  if (has_only_blank && frame.first->probability == 1) return pass_blank();
  const size_t old_size = beam_.size();
  continue_prefixes(frame);
  extend_prefixes(frame);
  if (has_reserve_) {
    extend_reserved(frame, old_size);
    choose_reserved();
  }
  commit();
  if (frame_ >= next_recombination_) recombine();
  if (ended_.size() > 4 * pruning_.width) forget_ended_words();
  if (tree_.size() + scorer_.stored_size() > garbage_limit_ && !beam_.empty()) collect_garbage();
}

// The fast path for a frame whose likeliest class and only candidate is the blank. All paths then
// end in a blank, and no prefix's total mass changes.
void Search::pass_blank() {
  // Recombine once in each long silence. Otherwise equivalent prefixes would stay separate until
  // the speech resumes, and a stream could not settle the words before the silence.
  if (++blank_frames_ == frames_between_recombinations) recombine();
  if (blank_frames_ > 1) return;
  for (Prefix& prefix : beam_) {
    prefix.on_blank = prefix.mass();
    prefix.on_label = 0;
  }
}

// Computes the next masses of the prefixes that are already in the beam. A path either stays in its
// prefix, by a blank or a repeat of the last label, or arrives from the parent prefix if that is in
// the beam too.
void Search::continue_prefixes(Frame frame) {
  double* const probabilities = probabilities_.data();
  for (const Candidate& candidate : frame) probabilities[candidate.label] = candidate.probability;
  const double blank = probabilities[frames_.blank];
  double best = 0;
  for (Prefix& prefix : beam_) {
    double arriving = prefix.on_label;
    if (const uint32_t slot = prefix.parent == none ? none : tree_[prefix.parent].slot;
        slot != none) {
      arriving += beam_[slot].mass_before(prefix.label) * prefix.factor;
    }
    prefix.next_on_blank = prefix.mass() * blank;
    prefix.next_on_label = arriving * probabilities[prefix.label];
    best = std::max(best, prefix.next_mass());
  }
  for (const Candidate& candidate : frame) probabilities[candidate.label] = 0;
  floor_.reset(best);
  for (const Prefix& prefix : beam_) {
    if (prefix.next_mass() >= floor_.value()) floor_.add(prefix.next_mass());
  }
}

// Creates new prefixes by appending each candidate label to each prefix in the beam. An extension
// whose mass is under the floor before the Scorer sees its label is skipped, even though a good
// score for that label might have lifted it above the floor.
void Search::extend_prefixes(Frame frame) {
  const size_t old_size = beam_.size();
  for (const auto [probability, label] : frame) {
    if (label == frames_.blank) continue;
    floor_.raise();
    if (probability < floor_.value()) break;
    for (size_t slot = 0; slot < old_size; ++slot) {
      const double mass = beam_[slot].mass_before(label) * probability;
      if (mass >= floor_.value()) extend(slot, label, mass, floor_.value());
    }
    if (beam_.size() > old_size + 2 * pruning_.width) narrow(old_size);
  }
  if (floor_.is_crowded()) narrow(old_size);
}

// Appends `label` to the prefix in `slot`, and adds the result to the beam unless it is there
// already or its mass after scoring is below `least`. The search spends most of its time here, so
// the terms' code is inlined.
[[gnu::flatten]] void Search::extend(size_t slot, int32_t label, double mass, double least) {
  Prefix& parent = beam_[slot];
  const NodeId node = tree_.child(parent.node, label);
  if (node != none && tree_[node].slot != none) return;

  const Extension next = extension_of(parent, label);
  mass *= next.factor;
  if (mass < least) return;
  if (mass >= floor_.value()) floor_.add(mass);
  const int64_t applied_score = parent.applied_score + next.steps;
  Prefix& child = beam_.emplace_back(next.state);  // which may move the parent
  child.next_on_label = mass;
  child.factor = next.factor;
  child.applied_score = applied_score;
  child.node = node;
  child.parent = beam_[slot].node;
  child.label = label;
}

// Raises the floor from the histogram's estimate to exactly the least mass that fits in the beam.
// Among prefixes that tie at the floor, only the earlier slots stay, so ties cannot overfill the
// beam.
//
// The prefixes from slot `first` on are new in this frame. If their number exceeds twice the beam
// width, the ones under the floor are erased at once, which bounds the memory.
void Search::narrow(size_t first) {
  floor_.raise();
  const double ceiling = floor_.ceiling();
  size_t places = pruning_.width;
  masses_.clear();
  for (const Prefix& prefix : beam_) {
    const double mass = prefix.next_mass();
    places -= mass >= std::max(ceiling, floor_.value());
    if (mass >= floor_.value() && mass < ceiling) masses_.push_back(mass);
  }
  if (masses_.size() > places) {
    const auto last = masses_.begin() + static_cast<ptrdiff_t>(places - 1);
    std::nth_element(masses_.begin(), last, masses_.end(), std::greater<>());
    floor_.raise_to(*last);
    auto ties = std::count(masses_.begin(), last + 1, *last);
    for (Prefix& prefix : beam_) {
      if (prefix.next_mass() != *last || ties-- > 0) continue;
      // Push the surplus prefix just under the floor. Its mass is not set to 0, because
      // choose_reserved() may still keep it.
      prefix.next_on_blank *= 1 - 1e-14;
      prefix.next_on_label *= 1 - 1e-14;
    }
  }
  if (beam_.size() <= first + 2 * pruning_.width) return;
  const auto is_under = [&](const Prefix& prefix) { return prefix.next_mass() < floor_.value(); };
  beam_.erase(std::remove_if(beam_.begin() + static_cast<ptrdiff_t>(first), beam_.end(), is_under),
              beam_.end());
}

// Ends the frame: drops the unreserved prefixes under the floor, gives new prefixes their tree
// nodes, and makes the `next_` masses current, rescaled so that the best is 1.
void Search::commit() {
  const double floor = floor_.value(), best_mass = floor_.best(), rescaling = 1 / best_mass;
  const auto is_dropped = [&](const Prefix& prefix) {
    return prefix.next_mass() < floor && !prefix.is_reserved;
  };
  const auto frames_done = static_cast<uint32_t>(frame_ + 1);
  size_t best = 0;
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    while (slot < beam_.size() && is_dropped(beam_[slot])) remove(slot);
    if (slot == beam_.size()) break;
    Prefix& prefix = beam_[slot];
    if (prefix.next_mass() == best_mass) best = slot;
    prefix.on_blank = prefix.next_on_blank * rescaling;
    prefix.on_label = prefix.next_on_label * rescaling;
    prefix.label_end = prefix.on_label > prefix.on_blank ? frames_done : prefix.label_end;
    if (prefix.node == none) {
      prefix.node = tree_.add(prefix.parent, prefix.label, static_cast<uint32_t>(frame_));
    }
    tree_[prefix.node].slot = static_cast<uint32_t>(slot);
  }
  if (beam_.empty()) return;
  // With the best first, the floor rises early in the next frame.
  std::swap(tree_[beam_[0].node].slot, tree_[beam_[best].node].slot);
  std::swap(beam_[0], beam_[best]);
  blank_frames_ = 0;
  scale_ *= best_mass;
  if (scale_ < 1e-100 || scale_ > 1e100) log_scale_ += std::log(std::exchange(scale_, 1));
}

// The last prefix moves into the slot. The caller must then set its node's `slot`.
void Search::remove(size_t slot) {
  if (beam_[slot].node != none) leave_beam(beam_[slot].node);
  beam_[slot] = beam_.back();
  beam_.pop_back();
}

// Returns the slot that the node had.
uint32_t Search::leave_beam(NodeId node) {
  tree_[node].last_frame = static_cast<uint32_t>(frame_);
  return std::exchange(tree_[node].slot, none);
}

// Two prefixes are equivalent if they have the same last label and state hash, as when they differ
// only in words beyond the model's context. They gain the same from any further frames, and left
// alone they would fill the beam of a long utterance. So the worse one leaves the beam and becomes
// a detour of the better (see prefix_tree.h), where it is found again for a list of the n best.
void Search::recombine() {
  next_recombination_ = frame_ + frames_between_recombinations;
  if (beam_.size() < 2 || pruning_.beam_threshold == INFINITY) return;
  const std::vector<bool> has_relative = find_relatives();
  struct Entry {
    uint64_t hash;
    double mass;
    size_t slot;
  };
  std::vector<Entry> entries;
  entries.reserve(beam_.size());
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    const Prefix& prefix = beam_[slot];
    const auto label = static_cast<uint32_t>(prefix.label);
    if (has_relative[slot]) continue;
    entries.push_back(
        {key_with_earlier(scorer_.state_hash(prefix.state), label), prefix.mass(), slot});
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    if (a.hash != b.hash) return a.hash < b.hash;
    return a.mass != b.mass ? a.mass > b.mass : a.slot < b.slot;
  });
  for (size_t first = 0, i = 1; i < entries.size(); ++i) {
    if (entries[i].hash != entries[first].hash) first = i;
    Prefix& loser = beam_[entries[i].slot];
    if (first != i && absorb(beam_[entries[first].slot], loser))
      loser.on_blank = loser.on_label = 0;
  }
  for (size_t slot = beam_.size(); slot-- > 0;) {
    if (beam_[slot].mass() > 0) continue;
    remove(slot);
    if (slot < beam_.size()) tree_[beam_[slot].node].slot = static_cast<uint32_t>(slot);
  }
}

// Flags each prefix that has an ancestor or a descendant in the beam. Mass can still flow from the
// ancestor to the descendant, so neither is equivalent to any other prefix.
std::vector<bool> Search::find_relatives() {
  NodeId oldest = none;
  for (const Prefix& prefix : beam_) oldest = std::min(oldest, prefix.node);
  std::vector<bool> has_relative(beam_.size());
  for (size_t slot = 0; slot < beam_.size(); ++slot) {
    for (NodeId id = beam_[slot].parent; id != none && id >= oldest; id = tree_[id].parent) {
      if (tree_[id].slot == none) continue;
      has_relative[slot] = has_relative[tree_[id].slot] = true;
      break;
    }
  }
  return has_relative;
}

// Tries to make `loser` a detour of `winner`, and returns whether it did. A detour has a single
// score difference, but later frames scale the blank mass and the label mass differently. So the
// ratio of loser to winner must be nearly the same for both masses. The smaller ratio is recorded,
// so that the detour's CTC score is never overestimated.
bool Search::absorb(Prefix& winner, const Prefix& loser) {
  const double overall = loser.mass() / winner.mass();
  double share = overall;
  if (winner.on_blank > 0) share = std::min(share, loser.on_blank / winner.on_blank);
  if (winner.on_label > 0) share = std::min(share, loser.on_label / winner.on_label);
  if (!(share > 0.9 * overall)) return false;
  const double ctc_deficit =
      static_cast<double>(loser.applied_score - winner.applied_score) / steps_per_nat -
      std::log(share);
  const double deficit = ctc_deficit + winner.state.score - loser.state.score;
  if (deficit < 0) return false;
  winner.is_reserved |= loser.is_reserved;
  winner.is_leader |= loser.is_leader;
  const uint32_t slot = leave_beam(winner.node);
  winner.node = tree_.add_junction(winner.node, {loser.node, deficit, ctc_deficit});
  tree_[winner.node].slot = slot;
  return true;
}

void Search::forget_ended_words() {
  ended_.clear();
  for (Prefix& prefix : beam_) prefix.ended = none;
}

void Search::collect_garbage() {
  // An n-best list is no longer than the beam width. Four times as many detours are kept, because
  // some of them lead only to prefixes that will be pruned later.
  const std::vector<NodeId> new_ids = tree_.collect(4 * pruning_.width);
  std::vector<Scorer::State*> states;
  for (Prefix& prefix : beam_) {
    prefix.node = new_ids[prefix.node];
    if (prefix.parent != none) prefix.parent = new_ids[prefix.parent];
    states.push_back(&prefix.state);
  }
  shared_ = new_ids[shared_];
  forget_ended_words();
  scorer_.keep_only(states);
  shown_.clear();
  garbage_limit_ = 2 * (tree_.size() + scorer_.stored_size()) + least_garbage;
}

}  // namespace ctc_op::decode

#include "best_path.h"

#include <cmath>

namespace ctc_op::decode {
namespace {

constexpr double impossible = -INFINITY;

// Limits for the states whose prefix was not in the search's beam at a frame. Such a state is
// dropped if it scores more than `margin` nats below the best state that was in the beam, or lies
// more than `reach` states outside their range.
constexpr double margin = 20;
constexpr size_t reach = 64;

double probability_of(const Frames& frames, size_t t, int32_t label) {
  for (const Candidate& candidate : frames[t]) {
    if (candidate.label != label) continue;
    return candidate.probability * std::exp(frames.summaries[t].log_best);
  }
  return 0;
}

}  // namespace

void BestPath::finish(Poller& poller) {
  columns_.reserve(frames_.size());
  moves_.reserve(8 * frames_.size());
  spans_.reserve(route_.labels.size());
  while (frames_done() < frames_.size()) add_column(poller);
  const bool ends_on_label = high_ > low_ && high_ % 2 == 0 && scores_[high_ - 1] > scores_[high_];
  trace_back(columns_.size(), high_ - ends_on_label);
  finished_spans_ = spans_.size();
}

void BestPath::settle(size_t end, Poller& poller) {
  // Stop once a path has reached the route's last label. From there it could move on to a label
  // that is not known yet.
  while (frames_done() < end && high_ + 1 < 2 * route_.labels.size()) add_column(poller);
  if (columns_.size() < next_try_) return;

  // Trace back from the lowest and the highest active state. Best paths do not cross, so at the
  // frame where these two merge, all paths have merged, and the alignment up to there is final.
  size_t columns = columns_.size(), low = low_, high = high_;
  while (columns > 0 && low != high) {
    --columns;
    low = state_before(columns, low);
    high = state_before(columns, high);
  }
  if (columns > 0) {
    trace_back(columns, low);
    finished_spans_ = low / 2;
  }
  // Tracing back costs time in proportion to the unsettled frames, so it is tried less often as
  // their number grows.
  next_try_ = columns_.size() + 1 + columns_.size() / 64;
}

// Ties go to the path that moves on earliest, as in cpu/viterbi.h.
void BestPath::add_column(Poller& poller) {
  const size_t t = frames_done(), states = 2 * route_.labels.size() + 1;
  poller.count(static_cast<int64_t>(5 * (high_ - low_) + 20 * (frames_[t].size() + 1)));
  scores_.resize(states, impossible);
  log_probabilities_.resize(static_cast<size_t>(frames_.classes), impossible);
  const auto of_class = [&](int32_t c) -> double& {
    return log_probabilities_[static_cast<size_t>(c)];
  };
  for (const auto [probability, label] : frames_[t]) {
    of_class(label) = probability == 1 ? 0 : std::log(probability);
  }
  high_ = std::min(high_ + 2, states - 1);
  columns_.push_back({high_, moves_.size()});
  for (size_t state = high_ + 1; state-- > low_;) {
    const bool may_skip = state > 2 && class_of(state) != class_of(state - 2);
    uint8_t move = state > 0 && scores_[state - 1] > scores_[state];
    if (may_skip && scores_[state - 2] > scores_[state - move]) move = 2;
    scores_[state] = scores_[state - move] + of_class(class_of(state));
    moves_.push_back(move);
  }
  for (const Candidate& candidate : frames_[t]) of_class(candidate.label) = impossible;
  prune(t);
}

void BestPath::prune(size_t t) {
  const std::vector<LabelFrames>& label_frames = route_.frames;
  while (longest_ < label_frames.size() && label_frames[longest_].first <= t) ++longest_;
  while (shortest_ < longest_ && label_frames[shortest_].last < t) ++shortest_;
  // A prefix of n labels is in state 2n - 1 or 2n.
  const size_t first = std::max(2 * shortest_, low_ + 1) - 1, last = std::min(2 * longest_, high_);
  double best = impossible;
  for (size_t state = first; state <= last; ++state) best = std::max(best, scores_[state]);

  const auto is_dropped = [&](size_t state) {
    if (scores_[state] == impossible) return true;
    if (first <= state && state <= last) return false;
    return scores_[state] < best - margin || state + reach < first || state > last + reach;
  };
  while (low_ < high_ && is_dropped(low_)) scores_[low_++] = impossible;
  while (low_ < high_ && is_dropped(high_)) scores_[high_--] = impossible;
}

// Adds the first `columns` frames to the spans, by the best path that is in `state` at the last of
// them. Their columns are then no longer needed.
void BestPath::trace_back(size_t columns, size_t state) {
  std::vector<size_t> path(columns);
  for (size_t column = columns; column-- > 0;) {
    path[column] = state;
    state = state_before(column, state);
  }
  for (const size_t on_path : path) {
    const size_t t = traced_++;
    if (on_path % 2 == 0) continue;
    if (on_path / 2 == spans_.size()) spans_.push_back({static_cast<double>(t), 0, 0});
    spans_.back().end = static_cast<double>(t + 1);
    spans_.back().probability_sum += probability_of(frames_, t, class_of(on_path));
  }
  const size_t used_moves = columns < columns_.size() ? columns_[columns].top_move : moves_.size();
  moves_.erase(moves_.begin(), moves_.begin() + static_cast<ptrdiff_t>(used_moves));
  columns_.erase(columns_.begin(), columns_.begin() + static_cast<ptrdiff_t>(columns));
  for (Column& column : columns_) column.top_move -= used_moves;
}

size_t BestPath::state_before(size_t column, size_t state) const {
  return state - moves_[columns_[column].top_move + (columns_[column].top - state)];
}

int32_t BestPath::class_of(size_t state) const {
  return state % 2 ? static_cast<int32_t>(route_.labels[state / 2]) : frames_.blank;
}

}  // namespace ctc_op::decode

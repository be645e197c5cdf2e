// The Viterbi algorithm, in a band around the frames at which the search came upon the labels, so
// that its time and memory grow with the frames alone. Ties go as in cpu/viterbi.h.
#include "best_path.h"

namespace ctc_op::decode {
namespace {

constexpr double impossible = -INFINITY;
constexpr size_t first_reach = 64;    // states on each side of a band's centre
constexpr double widest_margin = 20;  // nats
constexpr size_t most_sweeps = 32;    // over a stream's frames, on average, to settle its words

// State 2i is the blank before label i, and state 2i + 1 is that label.
class Band {
 public:
  // It covers the frames from `first` to `end`. If any come before, they end on the first label.
  Band(const Frames& frames, size_t first, size_t end, const Route& route, size_t reach,
       Poller& poller)
      : frames_(frames),
        route_(route),
        reach_(reach),
        states_(2 * route.labels.size() + 1),
        best_(states_, impossible) {
    sweep(first, end, poller);
  }

  bool is_whole() const { return reach_ > states_ + 2; }

  // Writes the state at each frame. `score` comes in as a narrower band's, and goes out as this
  // one's. Returns false if a wider band is needed: this one holds no path, or its best touches the
  // edge and beats the narrower band's. A tie is no reason to widen, since identical frames tie at
  // every width.
  bool find_path(std::vector<size_t>& path, double& score) {
    size_t state = states_ - 1;
    if (state > 0 && best_[state - 1] > best_[state]) --state;
    if (best_[state] == impossible) return is_whole();
    const double gain = best_[state] - std::exchange(score, best_[state]);
    const bool is_better = gain > 1e-10 * std::fabs(score);
    for (size_t t = columns_.size(); t-- > 0;) {
      const size_t centre = columns_[t].centre;
      const bool is_at_edge = state + reach_ < centre + 2 || state + 2 >= centre + reach_;
      if (is_at_edge && is_better) return false;
      path[t] = state;
      state = state_before(t, state);
    }
    return true;
  }

  // Writes the start that the best paths to all states have in common. It leaves out the states
  // that lag behind all of those within `margin` of the best. False if the band holds no path.
  bool find_common_path(std::vector<size_t>& path, double margin) const {
    const double peak = *std::max_element(best_.begin(), best_.end());
    if (peak == impossible) return is_whole();
    size_t low = 0, high = states_ - 1;
    while (best_[low] < peak - margin) ++low;
    while (best_[high] == impossible) --high;
    // Best paths do not cross, so where the outer two meet, all do.
    for (size_t t = columns_.size(); t-- > 0;) {
      if (low == high) path.push_back(low);
      low = state_before(t, low);
      high = state_before(t, high);
    }
    std::reverse(path.begin(), path.end());
    return true;
  }

 private:
  struct Column {
    size_t centre, top;  // states
    size_t top_move;     // its index; those of the states below follow
  };

  size_t state_before(size_t t, size_t state) const {
    return state - moves_[columns_[t].top_move + (columns_[t].top - state)];
  }

  int32_t class_of(size_t state) const {
    return state % 2 ? static_cast<int32_t>(route_.labels[state / 2]) : frames_.blank;
  }

  // Few classes are candidates, so most of the band has no path. Only the states from `low` to
  // `high` are visited.
  void sweep(size_t first, size_t end, Poller& poller) {
    std::vector<double>& best = best_;
    std::vector<double> scores(static_cast<size_t>(frames_.classes), impossible);
    const auto score_of = [&](int32_t c) -> double& { return scores[static_cast<size_t>(c)]; };
    size_t found = 0, low = first > 0, high = low;
    best[low] = 0;
    columns_.reserve(end - first);
    for (size_t t = first; t < end; ++t) {
      poller.count(static_cast<int64_t>(5 * (high - low) + 20 * frames_[t].size()));
      while (found < route_.frames.size() && route_.frames[found] <= t) ++found;
      const size_t centre = 2 * found;
      high = std::min({high + 2, centre + reach_, states_ - 1});
      columns_.push_back({centre, high, moves_.size()});
      for (const auto [probability, label] : frames_[t]) {
        score_of(label) = probability == 1 ? 0 : std::log(probability);
      }
      for (size_t state = high + 1; state-- > low;) {
        const bool may_skip = state > 2 && class_of(state) != class_of(state - 2);
        uint8_t move = state > 0 && best[state - 1] > best[state];
        if (may_skip && best[state - 2] > best[state - move]) move = 2;
        best[state] = best[state - move] + score_of(class_of(state));
        moves_.push_back(move);
      }
      for (const Candidate& candidate : frames_[t]) score_of(candidate.label) = impossible;
      while (low <= high && (low + reach_ < centre || best[low] == impossible)) {
        best[low++] = impossible;
      }
      if (low > high) break;
      while (best[high] == impossible) --high;
    }
  }

  const Frames& frames_;
  const Route& route_;
  const size_t reach_, states_;
  std::vector<double> best_;  // each state's score after the last frame
  std::vector<Column> columns_;
  std::vector<uint8_t> moves_;  // how many states down each one's best path was a frame before
};

double probability_of(const Frames& frames, size_t t, int32_t label) {
  for (const Candidate& candidate : frames[t]) {
    if (candidate.label != label) continue;
    return candidate.probability * std::exp(frames.summaries[t].log_best);
  }
  return 0;
}

// Adds the words of a path that starts at frame `first`. If that is not 0, the route's first label
// belongs to a word that was added before.
void add_words(const Decoder& decoder, const Frames& frames, size_t first, const Route& route,
               const std::vector<size_t>& path, TimedWords& timed) {
  auto& [text, words] = timed;
  double word_frames = 0;
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] % 2 == 0 || (first > 0 && path[i] == 1)) continue;
    const auto label = static_cast<int32_t>(route.labels[path[i] / 2]);
    const Piece& piece = decoder.piece(label);
    const auto frame = static_cast<double>(first + i);
    if ((i == 0 || path[i] != path[i - 1]) && text.append(piece)) {
      words.push_back({frame, 0, 0, text.view().size() - piece.text.size(), 0});
      word_frames = 0;
    }
    if (piece.text.empty()) continue;
    ctc_op_word& word = words.back();
    word.end = frame + 1;
    word.confidence += (probability_of(frames, first + i, label) - word.confidence) / ++word_frames;
    word.text_end = text.view().size();
  }
}

}  // namespace

TimedWords words_of(const Decoder& decoder, const Frames& frames, const Route& route,
                    Poller& poller) {
  std::vector<size_t> path(frames.size());
  double score = impossible;
  size_t reach = first_reach;
  while (!Band(frames, 0, frames.size(), route, reach, poller).find_path(path, score)) reach *= 4;
  TimedWords timed;
  add_words(decoder, frames, 0, route, path, timed);
  return timed;
}

// A word is settled once all prefixes have it and a label that begins the next, and all likely
// paths through those labels give it the same frames.
const TimedWords& SettledWords::update(const Decoder& decoder, const Frames& frames, Search& search,
                                       Poller& poller) {
  std::vector<int64_t>& labels = route_.labels;
  const size_t known = labels.size(), end = search.add_shared_labels(route_);
  if (labels.size() > known && swept_ < most_sweeps * frames.size()) next_try_ = 0;
  if (end <= frame_ || end < next_try_) return settled_;

  std::vector<size_t> path;
  const double margin = std::min(decoder.options.beam_threshold, widest_margin);
  size_t reach = first_reach;
  while (!Band(frames, frame_, end, route_, reach, poller).find_common_path(path, margin)) {
    reach *= 4;
  }
  // A sweep covers all unsettled frames, so the longer nothing settles, the rarer sweeps must be.
  swept_ += end - frame_;
  next_try_ = end + (end - frame_) / 16;

  const size_t timed_before = frame_ > 0;
  size_t timed = path.empty() ? 0 : std::min(path.back() / 2, labels.size() - 1);
  if (labels.empty()) timed = 0;
  while (timed > timed_before && !decoder.piece(static_cast<int32_t>(labels[timed])).begins_word) {
    --timed;
  }
  if (timed <= timed_before) return settled_;
  while (path.back() >= 2 * timed) path.pop_back();
  add_words(decoder, frames, frame_, route_, path, settled_);
  frame_ += path.size();
  const auto done = static_cast<ptrdiff_t>(timed - 1);
  labels.erase(labels.begin(), labels.begin() + done);
  route_.frames.erase(route_.frames.begin(), route_.frames.begin() + done);
  return settled_;
}

}  // namespace ctc_op::decode

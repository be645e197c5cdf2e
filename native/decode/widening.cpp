#include "widening.h"

namespace ctc_op::decode {
namespace {

// In nats. If the empty text scores within this of the greedy path, the frames count as silence.
constexpr double least_deficit = 2;
// The second search has a beam of up to `widest_beam`, as long as its width times the number of
// options in the utterance stays within `budget`. Trying that many extensions would take about a
// second, and most of them are never tried.
constexpr size_t widest_beam = 1024, budget = 20'000'000;

// How far the best hypothesis's CTC score is below the greedy path's log-probability, in nats.
double deficit_of(const Result& result) {
  if (result.hypotheses.empty()) return INFINITY;
  double likeliest_path = 0;
  for (const Frames::Summary& summary : result.frames->summaries)
    likeliest_path += summary.log_best;
  return likeliest_path - result.hypotheses[0].route.ctc_score;
}

}  // namespace

bool needs_widening(const Result& result, const Decoder& decoder) {
  const bool has_text = !result.hypotheses.empty() && !result.hypotheses[0].text.view().empty();
  return !has_text && decoder.is_constrained() && deficit_of(result) >= least_deficit;
}

Result widened_if_empty(Result first, const Decoder& decoder, const OptionFrames& options,
                        size_t count, Poller& poller) {
  if (!needs_widening(first, decoder) || !options.has_all()) return first;

  // A text that beats the empty text must be closer to the greedy path than the empty text is. So
  // the thresholds are widened to the empty text's deficit, plus the usual beam threshold.
  const Pruning usual = Pruning::of(decoder.options);
  const double threshold = std::min(deficit_of(first) + usual.beam_threshold, widest_threshold);
  const size_t affordable = std::min(widest_beam, budget / (options.options.size() + 1));
  const Pruning wide{std::max(usual.width, affordable), std::max(usual.beam_threshold, threshold),
                     std::max(usual.class_threshold, threshold), true};
  const auto frames = std::make_shared<Frames>();
  frames->classes = first.frames->classes;
  frames->blank = first.frames->blank;
  Search search(decoder, wide, *frames, options);
  search.advance(poller);
  Result second{frames, search.finish(std::min(count, usual.width), poller)};
  if (second.hypotheses.empty()) return first;
  const bool is_better =
      first.hypotheses.empty() || second.hypotheses[0].score > first.hypotheses[0].score;
  return is_better ? std::move(second) : std::move(first);
}

}  // namespace ctc_op::decode

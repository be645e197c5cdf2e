#include "widening.h"

namespace ctc_op::decode {
namespace {

// In nats. If the empty text is this close to the likeliest path, the frames are silence.
constexpr double least_deficit = 2;
// The beam grows to this width, as far as the prefixes times the options stay within the budget.
// That is about a second of work if all of them had to be tried, and most are never tried.
constexpr size_t widest_beam = 1024, budget = 20'000'000;

// How far the best hypothesis is below the likeliest path, in nats.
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

  // A text that beats the empty one is less far below the likeliest path than that is.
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

// A second, wider search, for when a constraint has led the first to no text at all.
//
// The usual thresholds assume that the right text is close to the likeliest classes. Under a
// constraint it may not be: if the model drops a digit of a date, every prefix in the beam may stop
// one character short of a listed date, and only the empty text is left.
#pragma once

#include <memory>

#include "search.h"

namespace ctc_op::decode {

// The hypotheses of an utterance, and the candidates from which their best paths are found.
struct Result {
  std::shared_ptr<const Frames> frames;
  std::vector<Hypothesis> hypotheses;
};

// A wider search starts again from the first frame, so it needs the options of all frames. At most
// this many are kept, which is 64 MB. An utterance with more is not searched again.
inline constexpr size_t most_kept_options = size_t{1} << 22;

// Whether a constrained search has ended with no hypothesis, or with the empty text as its best
// although the frames are not silence.
bool needs_widening(const Result& result, const Decoder& decoder);

// Returns `first`, unless it needs widening and a wider search does better.
Result widened_if_empty(Result first, const Decoder& decoder, const OptionFrames& options,
                        size_t count, Poller& poller);

}  // namespace ctc_op::decode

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

// Returns `first`, unless it has no hypothesis or the empty text, and a wider search does better.
Result widened_if_empty(Result first, const Decoder& decoder, const OptionFrames& options,
                        size_t count, Poller& poller);

}  // namespace ctc_op::decode

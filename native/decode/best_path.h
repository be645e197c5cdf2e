// The times of a hypothesis's words, from its likeliest path through the frames' candidates.
#pragma once

#include "search.h"

namespace ctc_op::decode {

// Words with their times, as Alignment.words has them.
struct TimedWords {
  Text text;
  std::vector<ctc_op_word> words;
};

TimedWords words_of(const Decoder& decoder, const Frames& frames, const Route& route,
                    Poller& poller);

// The words of a stream that no later frame can change. Averaged over the stream, the work for each
// frame is bounded, even where no word ends for hours.
class SettledWords {
 public:
  const TimedWords& update(const Decoder& decoder, const Frames& frames, Search& search,
                           Poller& poller);

 private:
  TimedWords settled_;
  Route route_{};        // the last label that has its time, if any, and the shared labels after it
  size_t frame_ = 0;     // the first after that label
  size_t next_try_ = 0;  // until this frame, only a new label is a reason to look again
  size_t swept_ = 0;     // the frames that all updates have gone over, counting repeats
};

}  // namespace ctc_op::decode

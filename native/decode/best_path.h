// A hypothesis's words in time, from the likeliest path among the frames' candidates that spells
// it.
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

// The words of a stream that no later frame can change. The work of an update depends on the frames
// since the last of them, and not on those before.
class SettledWords {
 public:
  const TimedWords& update(const Decoder& decoder, const Frames& frames, Search& search,
                           Poller& poller);

 private:
  TimedWords settled_;
  Route route_{};        // the last label that has its time, if any, and the shared labels after it
  size_t frame_ = 0;     // the first after that label
  size_t next_try_ = 0;  // until this frame, only a new label is a reason to look again
};

}  // namespace ctc_op::decode

// How every search over frames says that one of them has no likeliest class.
#pragma once

#include "../include/private/loss.h"

namespace ctc_op {

// Return this fault from an entry point, or throw it from deeper down: `report` takes either.
inline ctc_op_fault bad_frame(int64_t utterance, int64_t frame, bool has_nan) {
  return {CTC_OP_BAD_FRAME, utterance, frame, has_nan, 0};
}

}  // namespace ctc_op

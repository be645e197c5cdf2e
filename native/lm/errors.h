// What the readers of models throw. api/decode.h turns it into a ctc_op_error.
#pragma once

#include <string>

namespace ctc_op::lm {

// A model file that cannot be used. The caller adds the file's name to the cause.
struct BadModel {
  std::string cause;
};

}  // namespace ctc_op::lm

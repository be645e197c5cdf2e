// Whether a device can be trusted with the loss: the kernels must load there, and agree with the
// CPU.
#pragma once

#include <string>

namespace ctc_op::cuda {

struct Verdict {
  std::string objection;  // empty if there is none
  bool is_final;  // false if a graph capture or a lack of memory kept the kernels from running
};

// `stream` is the caller's, which is only asked for its context and whether it is capturing.
Verdict try_device(int ordinal, void* stream);

// Whether the last `try_device` of this device in this process gave a final verdict, and whether
// that had no objection.
bool has_been_tried(int ordinal);
bool has_passed(int ordinal);

}  // namespace ctc_op::cuda

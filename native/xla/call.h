// XLA's call of the loss, read from its call frame.
//
// The attribute `order` says which derivative is wanted. Any number of leading axes may take the
// place of N, as under `vmap`.
//
//   order   operands after the first four                 results
//   0                                                     costs [N]
//   1       weights [N]                                   costs [N], gradient [N, T, A]
//   2       weights [N], direction [N, T, A]              costs [N], product [N, T, A]
//
// The first four operands are optax's: logits [N, T, A], logit_paddings [N, T], labels [N, S] and
// label_paddings [N, S]. The other attributes are `blank` and `delay_penalty`.
//
// Exported programs hold this convention. If it changes, so must the target's name in
// ctc_op/jax/_handlers.py.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../include/private/xla.h"
#include "ffi.h"

namespace ctc_op::xla {

// What a handler throws, to return it to XLA as an error.
struct Failure {
  std::string message;
  ErrorCode code = ErrorCode::internal;
};

inline void require(bool is_as_expected) {
  if (!is_as_expected) throw Failure{"the CTC loss was lowered by another version of ctc-op"};
}

// Calls visit(T{}) with the C++ type of this dtype's elements. Half precision is only its bits.
template <class Visit>
auto with_element_type(DataType dtype, Visit visit) {
  switch (dtype) {
    case DataType::s8:
      return visit(int8_t{});
    case DataType::s16:
      return visit(int16_t{});
    case DataType::s32:
      return visit(int32_t{});
    case DataType::s64:
      return visit(int64_t{});
    case DataType::pred:
    case DataType::u8:
      return visit(uint8_t{});
    case DataType::f16:
    case DataType::bf16:
    case DataType::u16:
      return visit(uint16_t{});
    case DataType::u32:
      return visit(uint32_t{});
    case DataType::u64:
      return visit(uint64_t{});
    case DataType::f32:
      return visit(float{});
    default:
      require(dtype == DataType::f64);
      return visit(double{});
  }
}

inline size_t size_of(const Buffer& buffer) {
  int64_t size = 1;
  for (int64_t axis = 0; axis < buffer.rank; ++axis) size *= buffer.dims[axis];
  return static_cast<size_t>(size);
}

inline size_t bytes_of(const Buffer& buffer) {
  return size_of(buffer) * with_element_type(buffer.dtype, [](auto x) { return sizeof x; });
}

class Call {
 public:
  explicit Call(const CallFrame& frame) : frame_(frame), order(attribute<int64_t>("order")) {
    require(0 <= order && order <= 2 && frame.operands.size >= 4 + order &&
            frame.results.size == (order == 0 ? 1 : 2));
    for (int64_t i = 0; i < 4 + order; ++i) operands.push_back(*frame.operands.items[i]);
    for (int64_t i = 0; i < frame.results.size; ++i) results.push_back(*frame.results.items[i]);
    require(operands[0].rank >= 3 && operands[2].rank == operands[0].rank - 1);
  }

  // All but the paddings and the labels, which need converting.
  ctc_op_padded_call describe() const {
    const Buffer &logits = operands[0], &labels = operands[2];
    ctc_op_padded_call call{};
    call.utterances = static_cast<int64_t>(size_of(results[0]));
    call.frames = logits.dims[logits.rank - 2];
    call.classes = logits.dims[logits.rank - 1];
    call.label_capacity = labels.dims[labels.rank - 1];
    call.dtype = score_dtype(logits.dtype);
    call.blank = attribute<int64_t>("blank");
    call.delay_penalty = attribute<double>("delay_penalty");
    call.logits = logits.data;
    call.weights = order >= 1 ? operands[4].data : nullptr;
    call.direction = order == 2 ? operands[5].data : nullptr;
    call.costs = results[0].data;
    call.derivative = order >= 1 ? results[1].data : nullptr;
    return call;
  }

 private:
  static ctc_op_dtype score_dtype(DataType dtype) {
    if (dtype == DataType::f32) return CTC_OP_FLOAT32;
    if (dtype == DataType::f64) return CTC_OP_FLOAT64;
    require(dtype == DataType::f16 || dtype == DataType::bf16);
    return dtype == DataType::f16 ? CTC_OP_FLOAT16 : CTC_OP_BFLOAT16;
  }

  // T is int64_t or double.
  template <class T>
  T attribute(std::string_view wanted) const {
    const Attributes& attributes = frame_.attributes;
    for (int64_t i = 0;; ++i) {
      require(i < attributes.size);
      const Name& name = *attributes.names[i];
      if (std::string_view(name.characters, name.size) != wanted) continue;
      const auto* const scalar = static_cast<const Scalar*>(attributes.values[i]);
      require(attributes.types[i] == AttributeType::scalar &&
              scalar->dtype == (std::is_integral_v<T> ? DataType::s64 : DataType::f64));
      return *static_cast<const T*>(scalar->value);
    }
  }

  const CallFrame& frame_;

 public:
  const int64_t order;
  std::vector<Buffer> operands, results;  // those in the table above
};

}  // namespace ctc_op::xla

// The functions that XLA calls for the loss, on the CPU and on CUDA. call.h lists their operands.
//
// On CUDA, the loss and its gradient take three more operands after those: the labels [N, S], the
// frame counts [N] and the label counts [N], all as int32. XLA's own kernels compute them from the
// paddings, so that the host never waits for the device.
#include <memory>

#include "../cuda/driver.h"
#include "../cuda/trial.h"
#include "call.h"
#include "padded.h"

namespace ctc_op::xla {
namespace {

std::vector<double> as_doubles(const Buffer& buffer) {
  return with_element_type(buffer.dtype, [&](auto element) {
    const auto* const first = static_cast<const decltype(element)*>(buffer.data);
    return std::vector<double>(first, first + size_of(buffer));
  });
}

void compute_on_cpu(const Call& call) {
  const auto logit_paddings = as_doubles(call.operands[1]), labels = as_doubles(call.operands[2]),
             label_paddings = as_doubles(call.operands[3]);
  ctc_op_padded_call padded = call.describe();
  padded.logit_paddings = logit_paddings.data();
  padded.labels = labels.data();
  padded.label_paddings = label_paddings.data();
  if (const ctc_op_status status = ctc_op_padded_loss(&padded)) {
    const bool is_refusal = status == CTC_OP_INVALID_VALUE;
    throw Failure{padded.message, is_refusal ? ErrorCode::invalid_argument : ErrorCode::internal};
  }
}

// For a call whose buffers are on a GPU: copies them to the host and back, and waits for the
// stream.
void compute_through_cpu(const Call& call, void* stream_handle) {
  const cuda::Context current(stream_handle, call.results[0].data);
  const cuda::Stream stream(stream_handle);
  Call on_host = call;
  std::vector<std::unique_ptr<std::byte[]>> copies;
  for (std::vector<Buffer>* buffers : {&on_host.operands, &on_host.results}) {
    for (Buffer& buffer : *buffers) {
      copies.push_back(std::unique_ptr<std::byte[]>(new std::byte[bytes_of(buffer)]));
      buffer.data = copies.back().get();
    }
  }
  for (size_t i = 0; i < call.operands.size(); ++i) {
    stream.copy_and_wait(on_host.operands[i].data, call.operands[i].data,
                         bytes_of(call.operands[i]));
  }
  compute_on_cpu(on_host);
  for (size_t i = 0; i < call.results.size(); ++i) {
    stream.copy_and_wait(call.results[i].data, on_host.results[i].data, bytes_of(call.results[i]));
  }
}

// One of XLA's own functions failed. The handler returns that error as it is.
struct XlaFailure {
  Error* error;
};

void check(Error* error) {
  if (error) throw XlaFailure{error};
}

// Device memory from XLA's allocator. It can be given back as soon as the work that uses it is
// queued, since the allocator reuses it only for later work on the same stream.
class Scratch {
 public:
  Scratch(const CallFrame& frame, size_t size)
      : api_(*frame.api), block_{header_of<AllocateMemory>, frame.context, size, 1, nullptr} {
    check(api_.allocate_memory(&block_));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    FreeMemory request{header_of<FreeMemory>, block_.context, block_.size, block_.data};
    api_.free_memory(&request);
  }

  void* address() const { return block_.data; }

 private:
  const Api& api_;
  AllocateMemory block_;
};

void queue_kernels(const CallFrame& frame, const Call& call, void* stream) {
  require(frame.operands.size == 4 + call.order + 3);
  Buffer* const* const counted = frame.operands.items + 4 + call.order;
  const ctc_op_padded_call padded = call.describe();
  ctc_op_batch batch = dense_batch(padded);
  batch.labels = counted[0]->data;
  batch.frame_counts = counted[1]->data;
  batch.label_counts = counted[2]->data;
  const ctc_op_loss_results results = dense_results(padded, batch);

  ctc_op_context context{};
  context.struct_size = sizeof context;
  context.stream = stream;
  const auto require_success = [&](ctc_op_status status) {
    if (status) throw Failure{context.failure ? context.failure : "the GPU cannot take this batch"};
  };
  require_success(
      ctc_op_gpu_loss_workspace(&batch, call.order == 1, &context, &context.workspace_bytes));
  const Scratch scratch(frame, context.workspace_bytes);
  context.workspace = scratch.address();
  require_success(ctc_op_gpu_loss(&batch, &results, &context));
}

void run_on_cuda(const CallFrame& frame, const Call& call) {
  GetStream request{header_of<GetStream>, frame.context, nullptr};
  check(frame.api->get_stream(&request));
  const int device = cuda::device_of(call.results[0].data);
  if (frame.stage == Stage::initialize) {
    // This stage comes before any of the program runs. Later, loading kernels or allocating for the
    // trial could hang a collective.
    if (!cuda::has_been_tried(device)) cuda::try_device(device, request.stream);
  } else if (call.order < 2 && cuda::has_passed(device)) {
    queue_kernels(frame, call, request.stream);
  } else {
    compute_through_cpu(call, request.stream);
  }
}

// Answers XLA's question about the handler's version, or else calls run(frame, call).
template <class Run>
Error* handle(const CallFrame& frame, Run run) {
  if (const Extension* asked = frame.header.extension;
      asked && asked->type == ExtensionType::metadata) {
    Metadata& metadata = *reinterpret_cast<const MetadataExtension*>(asked)->metadata;
    metadata.version = {header_of<Version>, api_major, api_minor};
    metadata.traits = 0;
    return nullptr;
  }
  const auto fail = [&](const char* message, ErrorCode code) {
    CreateError request{header_of<CreateError>, message, code};
    return frame.api->create_error(&request);
  };
  try {
    const Call call(frame);
    if (size_of(call.results[0]) > 0) run(frame, call);
    return nullptr;
  } catch (const XlaFailure& failure) {
    return failure.error;
  } catch (const Failure& failure) {
    return fail(failure.message.c_str(), failure.code);
  } catch (const cuda::Failure& failure) {
    return fail(failure.reason, ErrorCode::internal);
  } catch (const std::exception&) {
    return fail("the CTC loss ran out of memory", ErrorCode::internal);
  }
}

}  // namespace
}  // namespace ctc_op::xla

using namespace ctc_op::xla;

void* ctc_op_xla_cpu(void* call_frame) {
  return handle(*static_cast<const CallFrame*>(call_frame),
                [](const CallFrame&, const Call& call) { compute_on_cpu(call); });
}

void* ctc_op_xla_cuda(void* call_frame) {
  return handle(*static_cast<const CallFrame*>(call_frame), run_on_cuda);
}

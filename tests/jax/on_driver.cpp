// Lets XLA on the CPU call the CUDA handler, as XLA on a GPU would.
//
// This is itself a handler, built on jaxlib's own header. It moves the buffers to the driver, real
// or stand-in, lends a stream and an allocator, and runs the handler's two stages.
#include <dlfcn.h>

#include <cstdlib>
#include <mutex>
#include <vector>

#include "xla/ffi/api/c_api.h"

namespace {

XLA_FFI_Handler* handler;
void* stream;
void (*probe)();  // called before and after the stage that executes
std::vector<void*> allocated;
int lent = 0;

template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...)) std::abort();
}

void* allocate(size_t bytes) {
  void* address = nullptr;
  if (bytes == 0) return nullptr;
  driver("cuMemAlloc_v2", &address, bytes);
  driver("cuMemsetD8Async", address, static_cast<unsigned char>(0x7b), bytes, stream);
  allocated.push_back(address);
  return address;
}

size_t bytes_of(const XLA_FFI_Buffer& buffer) {
  size_t bytes = 4;
  switch (buffer.dtype) {
    case XLA_FFI_DataType_PRED:
      bytes = 1;
      break;
    case XLA_FFI_DataType_F16:
    case XLA_FFI_DataType_BF16:
      bytes = 2;
      break;
    case XLA_FFI_DataType_S64:
    case XLA_FFI_DataType_F64:
      bytes = 8;
      break;
    default:
      break;
  }
  for (int64_t axis = 0; axis < buffer.rank; ++axis) bytes *= buffer.dims[axis];
  return bytes;
}

void copy(const XLA_FFI_Buffer& to, const XLA_FFI_Buffer& from) {
  if (bytes_of(to) > 0) driver("cuMemcpyAsync", to.data, from.data, bytes_of(to), stream);
  driver("cuStreamSynchronize", stream);
}

struct OnDevice {
  OnDevice(void** given, int64_t count) : buffers(count) {
    for (int64_t i = 0; i < count; ++i) {
      buffers[i] = *static_cast<XLA_FFI_Buffer*>(given[i]);
      buffers[i].data = allocate(bytes_of(buffers[i]));
      pointers.push_back(&buffers[i]);
    }
  }

  std::vector<XLA_FFI_Buffer> buffers;
  std::vector<void*> pointers;
};

XLA_FFI_Error* run_stages(XLA_FFI_CallFrame frame) {
  XLA_FFI_Api api = *frame.api;
  api.XLA_FFI_Stream_Get = [](auto* request) -> XLA_FFI_Error* {
    request->stream = stream;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Allocate = [](auto* request) -> XLA_FFI_Error* {
    request->data = allocate(request->size);
    ++lent;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Free = [](auto*) -> XLA_FFI_Error* {
    --lent;
    return nullptr;
  };
  frame.api = &api;
  frame.stage = XLA_FFI_ExecutionStage_INITIALIZE;
  if (XLA_FFI_Error* error = handler(&frame)) return error;
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  if (probe) probe();
  XLA_FFI_Error* const error = handler(&frame);
  if (probe) probe();
  if (lent != 0) std::abort();
  return error;
}

}  // namespace

extern "C" void set_up(XLA_FFI_Handler* cuda_handler, void* cuda_stream, void (*on_execution)()) {
  handler = cuda_handler;
  stream = cuda_stream;
  probe = on_execution;
}

extern "C" XLA_FFI_Error* on_driver(XLA_FFI_CallFrame* given) {
  if (given->extension_start) return handler(given);  // the question about its version
  static std::mutex mutex;  // On the CPU, XLA may make several calls at once.
  const std::lock_guard<std::mutex> lock(mutex);
  void* context = nullptr;
  driver("cuStreamGetCtx", stream, &context);
  driver("cuCtxPushCurrent_v2", context);

  OnDevice operands(given->args.args, given->args.size),
      results(given->rets.rets, given->rets.size);
  for (int64_t i = 0; i < given->args.size; ++i) {
    copy(operands.buffers[i], *static_cast<XLA_FFI_Buffer*>(given->args.args[i]));
  }
  XLA_FFI_CallFrame frame = *given;
  frame.args.args = operands.pointers.data();
  frame.rets.rets = results.pointers.data();
  XLA_FFI_Error* const error = run_stages(frame);
  for (int64_t i = 0; i < given->rets.size; ++i) {
    copy(*static_cast<XLA_FFI_Buffer*>(given->rets.rets[i]), results.buffers[i]);
  }

  for (void* address : allocated) driver("cuMemFree_v2", address);
  allocated.clear();
  driver("cuCtxPopCurrent_v2", &context);
  return error;
}

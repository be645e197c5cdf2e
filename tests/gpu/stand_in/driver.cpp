// A stand-in for libcuda.so.1, as strict as CUDA's rules allow. Queued work runs only when someone
// waits for it.
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "api.h"
#include "kernels.h"
#include "memory.h"
#include "threads.h"

using namespace stand_in;
using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
};
struct CUstream_st {
  CUcontext context = nullptr;  // the devices share one default stream, which has none
  bool waits_for_default = true;
  Work pending;
  CUgraph capture = nullptr;
};

namespace {

auto& default_stream = *new CUstream_st;
auto& streams = *new std::set<CUstream>{&default_stream};
auto& counts = *new std::map<std::string, long>;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
const void* library_image = nullptr;

// What tests have asked for; see the end of the file.
auto& spoiled = *new std::set<std::pair<std::string, int>>;
bool is_out_of_memory = false, pools_memory = false, skips_launches = false;

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUstream_st& stream_of(CUstream stream) {
  if (is_default(stream)) return default_stream;
  if (!streams.count(stream)) fail("%p is not a stream", static_cast<void*>(stream));
  return *stream;
}

// Whether the default stream would have to wait for a capture.
bool is_default_stream_blocked() {
  for (const CUstream stream : streams) {
    if (stream->capture && stream->waits_for_default) return true;
  }
  return false;
}

// Counts a call that spoils every capture in progress, unless the thread has relaxed that rule and
// the call is for a stream that has nothing to do with them.
void note(const char* what, const CUstream_st* target = nullptr) {
  ++counts[what];
  const bool conflicts =
      target && (target == &default_stream ? is_default_stream_blocked() : !!target->capture);
  if (capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED && !conflicts) return;
  for (const CUstream stream : streams) {
    if (stream->capture) fail("%s during a capture", what);
  }
}

void run(CUstream_st& stream) {
  if (stream.pending.empty()) return;
  const Access access;
  for (const auto& work : stream.pending) work();
  stream.pending.clear();
}

// The default stream and the blocking ones wait for each other.
void run_what_precedes(const CUstream_st& stream) {
  for (const CUstream other : streams) {
    const bool one_is_default = (other == &default_stream) != (&stream == &default_stream);
    if (one_is_default && other->waits_for_default && stream.waits_for_default) run(*other);
  }
}

CUresult queue(CUstream handle, std::function<void()> work) {
  CUstream_st& stream = stream_of(handle);
  if (!stream.capture) run_what_precedes(stream);
  (stream.capture ? stream.capture->work : stream.pending).push_back(std::move(work));
  if (accepts_host_memory) run(stream);  // its owner knows of no stream to wait for
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, size_t size, CUstream stream) {
  if (size == 0) return CUDA_SUCCESS;
  const auto bytes = static_cast<int64_t>(size);
  if (!to || !from || is_allocated(to) != is_allocated(to, bytes) ||
      is_allocated(from) != is_allocated(from, bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!is_allocated(to)) note("downloads", &stream_of(stream));
  if (!is_allocated(from)) note("uploads", &stream_of(stream));
  // Even pageable memory is read late: CUDA allows a driver to read it at once, but promises
  // nothing.
  return queue(stream, [=] { std::memcpy(to, from, size); });
}

CUresult copy_now(void* to, const void* from, size_t size) {
  const CUresult result = copy(to, from, size, nullptr);
  run(default_stream);
  for (const CUstream stream : streams) {
    if (!stream->pending.empty() && !is_device(to))
      fail("missing synchronisation: a download while a stream has work");
  }
  return result;
}

bool is_fat_binary(const void* image) {
  const unsigned char magic[] = {0x50, 0xed, 0x55, 0xba};
  return image && std::memcmp(image, magic, sizeof magic) == 0;
}

template <class Handle>
CUresult look_up(Handle* handle, const char* name) {
  *handle = reinterpret_cast<Handle>(const_cast<Kernel*>(find_kernel(name)));
  return *handle ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

}  // namespace

// Streams and graphs

CUresult cuCtxSynchronize() {
  LOCK_IN_CONTEXT();
  note("synchronisations");
  for (const CUstream stream : streams) {
    if (stream->capture) fail("synchronisations during a capture");
  }
  for (const CUstream stream : streams) run(*stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  LOCK_IN_CONTEXT();
  return give(
      stream,
      *streams.insert(new CUstream_st{contexts.back(), !(flags & CU_STREAM_NON_BLOCKING), {}})
           .first);
}

CUresult cuStreamDestroy(CUstream stream) {
  LOCK_IN_CONTEXT();
  run(stream_of(stream));
  streams.erase(stream);
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  LOCK();
  if (!is_default(stream)) return give(context, stream_of(stream).context);
  return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : give(context, contexts.back());
}

CUresult cuStreamSynchronize(CUstream stream) {
  LOCK_IN_CONTEXT();
  note("synchronisations", &stream_of(stream));
  run_what_precedes(stream_of(stream));
  run(stream_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return give(mode, std::exchange(capture_mode, *mode));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  LOCK_IN_CONTEXT();
  if (is_default(stream) && is_default_stream_blocked()) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return give(status, stream_of(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  LOCK_IN_CONTEXT();
  return give(&stream_of(stream).capture, new CUgraph_st);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  LOCK_IN_CONTEXT();
  *graph = stream_of(stream).capture;
  return give(&stream_of(stream).capture, nullptr);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long) {
  return give(runnable, reinterpret_cast<CUgraphExec>(graph));
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  LOCK_IN_CONTEXT();
  for (const auto& work : reinterpret_cast<CUgraph>(runnable)->work) queue(stream, work);
  return CUDA_SUCCESS;
}

// Memory

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  LOCK_IN_CONTEXT();
  note("allocations");
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (is_out_of_memory) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(allocate(bytes, contexts.back()->device));
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  LOCK_IN_CONTEXT();
  for (const CUstream stream : streams) run(*stream);
  return release(pointer(address)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  LOCK();
  if (!is_device(pointer(address))) return CUDA_ERROR_INVALID_VALUE;
  const int device = device_of(pointer(address));
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    return give(static_cast<int*>(value), device);
  if (attribute != CU_POINTER_ATTRIBUTE_CONTEXT) return CUDA_ERROR_INVALID_VALUE;
  const bool has_context = !pools_memory && is_allocated(pointer(address));
  return give(static_cast<CUcontext*>(value), has_context ? primary_context(device) : nullptr);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  LOCK_IN_CONTEXT();
  return copy(pointer(to), pointer(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  LOCK_IN_CONTEXT();
  if (!is_device(pointer(to)) || !is_device(pointer(from))) return CUDA_ERROR_INVALID_VALUE;
  return copy(pointer(to), pointer(from), bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  LOCK_IN_CONTEXT();
  return is_device(pointer(to)) ? copy(pointer(to), from, bytes, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  LOCK_IN_CONTEXT();
  return is_device(pointer(to)) ? copy_now(pointer(to), from, bytes) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  LOCK_IN_CONTEXT();
  return is_device(pointer(from)) ? copy_now(to, pointer(from), bytes) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  LOCK_IN_CONTEXT();
  if (!is_device(pointer(to), static_cast<int64_t>(bytes))) return CUDA_ERROR_INVALID_VALUE;
  return queue(stream, [=] { std::memset(pointer(to), value, bytes); });
}

// Kernels

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  LOCK();
  if (!is_fat_binary(image)) return CUDA_ERROR_INVALID_IMAGE;
  ++counts["loads"];
  library_image = image;  // as with lazy loading, no device sees it yet
  return give(library, reinterpret_cast<CUlibrary>(&library_image));
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  LOCK_IN_CONTEXT();
  std::ifstream file(path);
  const std::string image(std::istreambuf_iterator<char>(file), {});
  if (image.empty()) return CUDA_ERROR_FILE_NOT_FOUND;
  if (!is_fat_binary(image.data())) return CUDA_ERROR_INVALID_IMAGE;
  note("loads");
  *module = reinterpret_cast<CUmodule>(&library_image);
  return check_image(image.data());
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char* name) {
  return look_up(kernel, name);
}
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule, const char* name) {
  return look_up(kernel, name);
}
CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { return CUDA_SUCCESS; }

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  LOCK_IN_CONTEXT();
  *function = reinterpret_cast<CUfunction>(kernel);
  return check_image(library_image);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return CUDA_ERROR_INVALID_VALUE;
  return give(value, static_cast<int>(reinterpret_cast<const Kernel*>(function)->most_threads));
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned x, unsigned y, unsigned z, unsigned shared_bytes, CUstream stream,
                        void** arguments, void** extra) {
  LOCK_IN_CONTEXT();
  const Kernel& kernel = *reinterpret_cast<const Kernel*>(function);
  if (blocks_y != 1 || blocks_z != 1 || z != 1 || shared_bytes)
    fail("%s: a launch of a kind that is not simulated", kernel.name);
  // pycuda passes a buffer and its size.
  const bool fits = arguments || *static_cast<size_t*>(extra[3]) == kernel.argument_bytes;
  if (!fits || blocks == 0 || blocks > INT32_MAX || x * y == 0 || x * y > kernel.most_threads)
    return CUDA_ERROR_INVALID_VALUE;

  const CUcontext context = contexts.back();
  if (!is_default(stream) && stream_of(stream).context != context) return CUDA_ERROR_INVALID_HANDLE;
  ++counts["launches"];
  if (skips_launches) return CUDA_SUCCESS;
  if (const CUresult result = arguments ? check_image(library_image) : CUDA_SUCCESS) return result;

  std::string argument(static_cast<const char*>(arguments ? arguments[0] : extra[1]),
                       kernel.argument_bytes);
  kernel.check(argument.data(), context->device);
  if (spoiled.count({kernel.name, context->device})) spoil(argument.data());
  return queue(stream,
               [=, &kernel] { run_grid(blocks, {x, y, 1}, [&] { kernel.run(argument.data()); }); });
}

// For tests

// How many "allocations", "uploads", "downloads", "synchronisations", "loads" or "launches" so far.
FOR_TESTS long stand_in_count(const char* what) { return counts[what]; }

// Makes one of the loss's kernels, such as "patch_float32", give wrong numbers on one device.
FOR_TESTS void stand_in_spoil_kernel(const char* name, int device, int is_on) {
  is_on ? void(spoiled.insert({name, device})) : void(spoiled.erase({name, device}));
}

// Makes every allocation fail.
FOR_TESTS void stand_in_run_out_of_memory(int is_on) { is_out_of_memory = is_on; }

// Makes memory belong to no context, like that of cudaMallocAsync.
FOR_TESTS void stand_in_pool_memory(int is_on) { pools_memory = is_on; }

// Makes any host memory count as the first device's, and work run as soon as it is queued. The
// tensors of a framework that knows no GPU can then go through the kernels.
FOR_TESTS void stand_in_accept_host_memory(int is_on) { accepts_host_memory = is_on; }

// Makes launches do nothing, so that the host's side of a call can be timed.
FOR_TESTS void stand_in_skip_launches(int is_on) { skips_launches = is_on; }

#include "driver.h"

#include <climits>

#include "functions.h"
#include "image.h"

namespace ctc_op::cuda {
namespace {

// In the order of Kernel and of ctc_op_dtype.
constexpr int kernel_kinds = 6, dtypes = 4;
const char* const kernel_stems[kernel_kinds] = {"short_rows",   "long_rows", "lattice",
                                                "wide_lattice", "patch",     "rescale"};
const char* const dtype_names[dtypes] = {"float32", "float64", "float16", "bfloat16"};

const char* const no_kernels =
    "this build of ctc-op has no GPU kernels: install it again with CTC_OP_CUDA=1 set, which finds "
    "or fetches nvcc";

bool exists(Kernel kernel, int dtype) {
  if (kernel == Kernel::lattice) return dtype != CTC_OP_FLOAT64;
  return kernel != Kernel::rescale || element_bytes(dtype) >= 4;
}

std::string dotted(int major, int minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}
std::string version_text(int version) { return dotted(version / 1000, version % 1000 / 10); }
std::string capability_text(int capability) { return dotted(capability / 10, capability % 10); }

std::string too_old() {
  return "is too old: this build of ctc-op needs compute capability " +
         capability_text(kernel_image().oldest_capability) + " or later";
}

// The kernels are loaded as a CUlibrary, which belongs to no context: the driver itself keeps a
// module for each context that uses them, and drops it with the context.
class Driver : public Functions {
 public:
  Handle kernels[kernel_kinds][dtypes]{};
  bool is_started = false;
  const std::string missing = start();

  const char* describe(Result result) const {
    const char* text = nullptr;
    return error_string(result, &text) == 0 && text ? text : "an unknown CUDA error";
  }

  void check(Result result, bool is_copy = false) const {
    if (result) throw Failure{describe(result), is_copy, result == out_of_memory};
  }

  int cuda_version() const {
    int found = 0;
    version(&found);
    return found;
  }

  int capability_of(int ordinal) const {
    int device = 0, major = 0, minor = 0;
    get_device(&device, ordinal);
    device_attribute(&major, attribute_major, device);
    device_attribute(&minor, attribute_minor, device);
    return 10 * major + minor;
  }

  std::string versions() const {
    return "the driver is for CUDA " + version_text(cuda_version()) +
           ", and the kernels were built with CUDA " + version_text(kernel_image().cuda_version);
  }

 private:
  std::string start() {
    if (!init.address) return "NVIDIA's driver is not installed, or its library cannot be found";
    if (const Result result = init(0)) {
      return result == no_device
                 ? "NVIDIA's driver finds no GPU"
                 : std::string("NVIDIA's driver did not start (") + describe(result) + ")";
    }
    is_started = true;
    if (!kernel_image().fat_binary) return no_kernels;
    // Machine code runs on every driver of its major release, and on later ones.
    const int needed = kernel_image().cuda_version / 1000;
    if (cuda_version() / 1000 < needed) {
      return "NVIDIA's driver is too old: " + versions() + ". Install one for CUDA " +
             std::to_string(needed) + " or later" +
             (cuda_version() >= 12000 ? ", or use a wheel or an nvcc of the driver's release" : "");
    }
    if (!has_recent_gpu()) return "the GPU " + too_old();
    const Result result = look_up_kernels();
    if (!result) return "";
    return std::string("NVIDIA's driver cannot load the kernels (") + describe(result) + "); " +
           versions();
  }

  bool has_recent_gpu() const {
    int count = 0;
    device_count(&count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (capability_of(ordinal) >= kernel_image().oldest_capability) return true;
    }
    return false;
  }

  Result look_up_kernels() {
    Handle library;
    Result result =
        load_library(&library, kernel_image().fat_binary, nullptr, nullptr, 0, nullptr, nullptr, 0);
    for (int kind = 0; kind < kernel_kinds; ++kind) {
      for (int dtype = 0; dtype < dtypes && !result; ++dtype) {
        if (!exists(static_cast<Kernel>(kind), dtype)) continue;
        const std::string name = std::string(kernel_stems[kind]) + "_" + dtype_names[dtype];
        result = get_kernel(&kernels[kind][dtype], library, name.c_str());
      }
    }
    return result;
  }
};

// It is never destroyed, since other threads may still be calling when the process ends.
const Driver& driver() {
  static const Driver& instance = *new Driver;
  return instance;
}

// Streams and memory need no kernels of ours: they also serve other builds of warp-ctc.
void require_driver() {
  if (!driver().is_started) throw Failure{missing()};
}

int current_device() {
  int device = 0;
  driver().check(driver().context_device(&device));
  return device;
}

}  // namespace

const char* missing() {
  if (!kernel_image().fat_binary) return no_kernels;
  return driver().missing.empty() ? nullptr : driver().missing.c_str();
}

int device_of(const void* device_memory) {
  require_driver();
  int ordinal = -1;
  if (driver().pointer_attribute(&ordinal, pointer_attribute_device, device_memory) || ordinal < 0)
    throw Failure{"an address that should be on a GPU is on none"};
  return ordinal;
}

std::string describe_device(int ordinal) {
  require_driver();
  const std::string number = "GPU " + std::to_string(ordinal);
  int device = 0;
  char name[128] = "";
  if (driver().get_device(&device, ordinal) || driver().device_name(name, sizeof name - 1, device))
    return number;
  return number + " (" + name + ", compute capability " +
         capability_text(driver().capability_of(ordinal)) + ")";
}

std::string explain_load_failure(int ordinal, const Failure& failure) {
  if (driver().capability_of(ordinal) < kernel_image().oldest_capability) return too_old();
  return std::string("cannot load the kernels (") + failure.reason + "); " + driver().versions();
}

Context::Context(void* stream, const void* device_memory) {
  require_driver();
  Handle context = nullptr;
  if (const Result result = driver().stream_context(stream, &context); result != invalid_context) {
    driver().check(result);
  } else if (driver().pointer_attribute(&context, pointer_attribute_context, device_memory) ||
             !context) {
    enter_primary(device_of(device_memory));
    return;
  }
  driver().check(driver().push_context(context));
}

Context::Context(void* stream, int ordinal) {
  require_driver();
  int wanted = 0, found = 0;
  driver().check(driver().get_device(&wanted, ordinal));
  Handle context = nullptr;
  if (driver().stream_context(stream, &context) == 0 && driver().push_context(context) == 0) {
    if (driver().context_device(&found) == 0 && found == wanted) return;
    driver().pop_context(&context);
  }
  enter_primary(ordinal);
}

void Context::enter_primary(int ordinal) {
  int device = 0;
  Handle context = nullptr;
  driver().check(driver().get_device(&device, ordinal));
  driver().check(driver().retain_primary_context(&context, device));
  if (const Result result = driver().push_context(context)) {
    driver().release_primary_context(device);
    driver().check(result);
  }
  retained_device_ = device;
}

Context::~Context() {
  Handle context;
  driver().pop_context(&context);
  if (retained_device_ >= 0) driver().release_primary_context(retained_device_);
}

void Context::load_kernels() const {
  for (const auto& of_kind : driver().kernels) {
    for (const Handle kernel : of_kind) {
      if (!kernel) continue;
      Handle function = nullptr;
      int threads = 0;
      driver().check(driver().get_function(&function, kernel));
      // Asking for an attribute is NVIDIA's way to have a function loaded in full.
      driver().check(
          driver().function_attribute(&threads, function_attribute_most_threads, function));
    }
  }
}

void Stream::launch(Kernel kernel, Shape shape, const Call& call) const {
  if (const char* reason = missing()) throw Failure{reason};
  if (shape.blocks > INT_MAX) throw Failure{"the batch has more frames than one launch can cover"};
  void* arguments[] = {const_cast<Call*>(&call)};
  driver().check(driver().launch(
      driver().kernels[static_cast<int>(kernel)][call.batch.dtype],
      static_cast<unsigned>(shape.blocks), 1, 1, static_cast<unsigned>(shape.threads_x),
      static_cast<unsigned>(shape.threads_y), 1, 0, handle_, arguments, nullptr));
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) driver().check(driver().copy(to, from, bytes, handle_), true);
}

void Stream::copy_and_wait(void* to, const void* from, size_t bytes) const {
  copy(to, from, bytes);
  synchronize();
}

void Stream::clear(void* device_memory, size_t bytes) const {
  if (bytes > 0) driver().check(driver().fill(device_memory, 0, bytes, handle_), true);
}

void Stream::synchronize() const { driver().check(driver().synchronize(handle_)); }

// The question itself fails for the default stream while a stream that it waits for is capturing.
bool Stream::is_capturing() const {
  int status = 0;
  const Result result = driver().capture_status(handle_, &status);
  if (result != waits_for_capture) driver().check(result);
  return result || status;
}

int Stream::multiprocessors() const {
  int count = 0;
  driver().check(driver().device_attribute(&count, attribute_multiprocessors, current_device()));
  return count;
}

RelaxedCapture::RelaxedCapture() : mode_(capture_mode_relaxed) {
  driver().check(driver().exchange_capture_mode(&mode_));
}
RelaxedCapture::~RelaxedCapture() { driver().exchange_capture_mode(&mode_); }

OwnStream::OwnStream() : Stream(nullptr) {
  driver().check(driver().create_stream(&handle_, stream_non_blocking));
}
OwnStream::~OwnStream() { driver().destroy_stream(handle_); }

OwnMemory::OwnMemory(size_t bytes) { driver().check(driver().allocate(&address_, bytes)); }
OwnMemory::~OwnMemory() { driver().release(address_); }

}  // namespace ctc_op::cuda

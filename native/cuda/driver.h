// NVIDIA's driver, loaded on first use. The library links against nothing of CUDA's.
#pragma once

#include <cstddef>
#include <string>

#include "call.h"

namespace ctc_op::cuda {

// What keeps every GPU from being used, or null. It creates no context.
const char* missing();

// Thrown by all that follows. The text is static.
struct Failure {
  const char* reason;
  bool is_copy = false, is_out_of_memory = false;
};

// The ordinal of the device that this memory is on.
int device_of(const void* device_memory);

// Such as "GPU 0 (Tesla T4, compute capability 7.5)".
std::string describe_device(int ordinal);

// Why the kernels did not load on a device, as the end of a sentence about it.
std::string explain_load_failure(int ordinal, const Failure& failure);

enum class Kernel { short_rows, long_rows, lattice, wide_lattice, patch, rescale };

struct Shape {
  int64_t blocks;
  int threads_x, threads_y;
};

// A context, which is current while this lives.
class Context {
 public:
  // The stream's. A default stream in a thread with no context gets that of `device_memory`. Memory
  // from a pool or a mapping has none either, and gets its device's primary context.
  Context(void* stream, const void* device_memory);
  // The stream's if it has one on this device, and otherwise the device's primary context.
  Context(void* stream, int ordinal);
  Context(const Context&) = delete;
  ~Context();

  // The driver would otherwise load each kernel, or fail to, only at its first launch.
  void load_kernels() const;

 private:
  void enter_primary(int ordinal);

  int retained_device_ = -1;
};

// A stream of the current context.
class Stream {
 public:
  explicit Stream(void* handle) : handle_(handle) {}

  void launch(Kernel kernel, Shape shape, const Call& call) const;
  // Either side may be host or device memory, which must stay until the stream has been waited for.
  void copy(void* to, const void* from, size_t bytes) const;
  void copy_and_wait(void* to, const void* from, size_t bytes) const;
  void clear(void* device_memory, size_t bytes) const;
  void synchronize() const;
  // Whether a CUDA graph is being captured from it, or from a stream that it would wait for.
  bool is_capturing() const;
  // Of its device.
  int multiprocessors() const;

 protected:
  void* handle_;
};

// While this lives, the thread may allocate and wait without spoiling anyone's graph capture.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int mode_;
};

// A new stream that waits for no other, not even the default one.
class OwnStream : public Stream {
 public:
  OwnStream();
  OwnStream(const OwnStream&) = delete;
  ~OwnStream();
};

class OwnMemory {
 public:
  explicit OwnMemory(size_t bytes);
  OwnMemory(const OwnMemory&) = delete;
  ~OwnMemory();

  void* address() const { return address_; }

 private:
  void* address_ = nullptr;
};

}  // namespace ctc_op::cuda

#include "platform.h"

#include <algorithm>
#include <cstdint>
#include <thread>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace ctc_op {

int usable_cpus() {
#if defined(__linux__)
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#elif defined(_WIN32)
  DWORD_PTR mask, whole_system;
  if (GetProcessAffinityMask(GetCurrentProcess(), &mask, &whole_system) && mask) {
    return __builtin_popcountll(mask);
  }
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t page = 2 << 20;
  if (bytes < 2 * page) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % page;
  madvise(static_cast<char*>(memory) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#endif
}

static const char inside_this_library = 0;

#ifdef _WIN32
long process_id() { return static_cast<long>(GetCurrentProcessId()); }

void after_fork(void (*)()) {}

void stay_loaded() {
  HMODULE module;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     &inside_this_library, &module);
}

void* cuda_driver_function(const char* name) {
  static const HMODULE driver = LoadLibraryExA("nvcuda.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  return driver ? reinterpret_cast<void*>(GetProcAddress(driver, name)) : nullptr;
}
#else
long process_id() { return getpid(); }

void after_fork(void (*reset)()) { pthread_atfork(nullptr, nullptr, reset); }

void stay_loaded() {
  Dl_info library;
  if (dladdr(&inside_this_library, &library)) {
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

// The handle is not kept in a static, whose lock a fork could catch while another thread holds it.
void* cuda_driver_function(const char* name) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return driver ? dlsym(driver, name) : nullptr;
}
#endif

}  // namespace ctc_op

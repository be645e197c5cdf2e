// All that depends on the operating system.
#pragma once

#include <cstddef>

namespace ctc_op {

// How many CPUs this process may run on; at least 1.
int usable_cpus();

// A number that is different in a forked child.
long process_id();

// Has `reset` called in the child of every later fork, where there is such a thing.
void after_fork(void (*reset)());

// Keeps this library mapped until the process ends, since the pool's threads sleep inside it.
void stay_loaded();

// Asks Linux for huge pages under memory that is yet to be written. NumPy does this for its own
// arrays, but the frameworks do not. Faulting a large gradient in 4 KiB at a time takes several
// times as long as computing it.
void prefer_huge_pages(void* memory, size_t bytes);

// The address of a function of NVIDIA's driver, which is loaded on first use. Null if the driver or
// the function is not there.
void* cuda_driver_function(const char* name);

}  // namespace ctc_op

// The shipped kernel source, compiled for the host.
#include "kernels.h"

#include "cuda_on_host.h"
#include "memory.h"

// These need the header above.
#include "../../../native/cuda/graph.cu"
#include "../../../native/cuda/loss.cu"

namespace stand_in {
namespace {

int launching_device = 0;

void expect_device(const char* name, const void* address, int64_t bytes = 1) {
  if (!address || bytes == 0) return;
  if (is_device(address) && device_of(address) != launching_device)
    fail("%s is on another device", name);
  if (is_device(address, bytes)) return;
  fail(is_device(address) ? "overrun: %s passes the end of its allocation"
                          : "%s is not device memory",
       name);
}

void check(const Call& call) {
  if (call.batch.utterances == 0) return expect_device("total", call.results.total);
  expect_device("scores", call.batch.scores, call.batch.frames > 0);
  expect_device("labels", call.batch.labels, call.batch.label_capacity > 0);
  expect_device("label_counts", call.batch.label_counts);
  expect_device("frame_counts", call.batch.frame_counts);
  expect_device("costs", call.results.costs);
  expect_device("gradients", call.results.gradients, call.batch.frames > 0);
  expect_device("total", call.results.total);
  expect_device("weights", call.results.weights);
  expect_device("outcomes", call.results.outcomes);
  const auto expect_all = [](auto... spans) {
    (expect_device("the workspace", spans.data, spans.template as<char>().size), ...);
  };
  expect_all(call.records, call.progress, call.rows, call.edges, call.alphas, call.shares,
             call.occupancy, call.slots, call.sums);
}

void check(const Loop& loop) {
  for (const Operand& operand : {loop.out, loop.x, loop.y})
    expect_device("an operand", operand.data);
}

template <class Argument, void (*function)(Argument)>
Kernel entry(const char* name, unsigned most_threads) {
  return {name, most_threads, sizeof(Argument),
          [](const void* argument) { function(*static_cast<const Argument*>(argument)); },
          [](const void* argument, int device) {
            launching_device = device;
            check(*static_cast<const Argument*>(argument));
          }};
}

#define ENTRY(Argument, name, most_threads) entry<Argument, name>(#name, most_threads)
#define ENTRIES(dtype, Real)                                          \
  ENTRY(Call, short_rows_##dtype, row_block_threads),                 \
      ENTRY(Call, long_rows_##dtype, most_row_threads<Real>),         \
      ENTRY(Call, wide_lattice_##dtype, 2 * most_wide_warps * lanes), \
      ENTRY(Call, patch_##dtype, row_block_threads)
#define NARROW_ENTRIES(dtype) \
  ENTRIES(dtype, float), ENTRY(Call, lattice_##dtype, 2 * most_warps * lanes)

const Kernel kernels[] = {NARROW_ENTRIES(float32),
                          NARROW_ENTRIES(float16),
                          NARROW_ENTRIES(bfloat16),
                          ENTRIES(float64, double),
                          ENTRY(Call, rescale_float32, row_block_threads),
                          ENTRY(Call, rescale_float64, row_block_threads),
                          ENTRY(Loop, map_elements, 1024),
                          ENTRY(Loop, sum_elements, 1024)};

}  // namespace

const Kernel* find_kernel(const char* name) {
  for (const Kernel& kernel : kernels) {
    if (std::strcmp(kernel.name, name) == 0) return &kernel;
  }
  return nullptr;
}

void spoil(void* argument) {
  Call& call = *static_cast<Call*>(argument);
  call.batch.log_probabilities = !call.batch.log_probabilities;
  call.results.weights = nullptr;
}

}  // namespace stand_in

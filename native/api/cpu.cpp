// The entry points that run on the CPU: check everything, then share the batch among threads.
#include "../common/cgroup.h"
#include "../common/percentages.h"
#include "../common/platform.h"
#include "../common/reduction.h"
#include "../cpu/float_mode.h"
#include "../cpu/pool.h"
#include "../cpu/prefix/step.h"
#include "../cpu/run.h"
#include "../include/private/loss.h"
#include "../include/private/prefix.h"
#include "report.h"

namespace ctc_op {
namespace {

ctc_op_fault check_setting(const ctc_op_batch& batch, const ctc_op_context& context,
                           Extent& extent) {
  const bool runs_here = context.instruction_set >= CTC_OP_BEST &&
                         context.instruction_set <= cpu::best_instruction_set();
  if (!runs_here || context.threads < 0) return bad_description;
  return check_lengths(batch, extent);
}

ctc_op_fault check_input(const ctc_op_batch& batch, const ctc_op_context& context, Extent& extent) {
  const ctc_op_fault fault = check_setting(batch, context, extent);
  return fault.kind ? fault : check_labels(batch);
}

ctc_op_status measure(cpu::Goal goal, const ctc_op_batch* given, ctc_op_context* given_context,
                      size_t* bytes) {
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    if (!bytes) return bad_description;
    cpu::Task task{goal, &batch};
    const ctc_op_fault fault = check_setting(batch, context, task.extent);
    if (!fault.kind) *bytes = cpu::workspace_bytes(task, context);
    return fault;
  });
}

ctc_op_fault check_normalisation(const cpu::Task& task, ctc_op_context& context) {
  const bool is_loss = task.goal == cpu::Goal::loss || task.goal == cpu::Goal::loss_and_gradient;
  const bool is_checked = is_loss || task.goal == cpu::Goal::log_totals;
  if (!is_checked || !task.batch->log_probabilities) return no_fault;
  const cpu::FloatMode mode;
  // The check passes over utterances that are too short for their labels. A graph's list of
  // distinct labels says nothing about that, so it is left out.
  ctc_op_batch batch = *task.batch;
  if (task.graphs) {
    batch.label_counts = nullptr;
    batch.label_capacity = 0;
  }
  context.unnormalized = cpu::kernels_for(context.instruction_set).find_excess(batch);
  if (context.unnormalized == 0 || !context.requires_normalized) return no_fault;
  return {CTC_OP_UNNORMALIZED, 0, 0, 0, 0};
}

// A batch with graphs is checked with the counts of their distinct labels. From then on its label
// counts are read only for CTC_OP_MEAN, which divides by the graphs' lengths instead.
ctc_op_batch with_lengths_for_the_mean(ctc_op_batch batch, const ctc_op_graphs* graphs) {
  if (graphs) {
    batch.label_counts = graphs->lengths;
    batch.label_count_type = CTC_OP_INT64;
  }
  return batch;
}

ctc_op_fault compute(cpu::Task task, bool has_results, ctc_op_context& context) {
  if (auto fault = check_input(*task.batch, context, task.extent); fault.kind) return fault;
  for (int64_t n = 0; task.graphs && n < task.batch->utterances; ++n) {
    task.extent.work +=
        static_cast<double>(frame_count(*task.batch, n) * task.graphs->graphs[n]->transitions);
  }
  if (task.extent.frames > 0 && !task.batch->scores) return bad_description;
  if (task.batch->utterances > 0 && !has_results) return bad_description;
  if (auto fault = check_workspace(context, cpu::workspace_bytes(task, context)); fault.kind)
    return fault;
  if (auto fault = check_normalisation(task, context); fault.kind) return fault;
  const ctc_op_batch counted = with_lengths_for_the_mean(*task.batch, task.graphs);
  task.batch = &counted;
  context.infeasible = cpu::run(task, context);
  return no_fault;
}

cpu::Goal loss_goal(bool with_gradients) {
  return with_gradients ? cpu::Goal::loss_and_gradient : cpu::Goal::loss;
}

template <class Real>
void reduce_costs(const ctc_op_batch& batch, const ctc_op_loss_results& results) {
  double total = empty_total(batch, results);
  for (int64_t n = 0; n < batch.utterances; ++n) total += term_of<Real>(batch, results, n);
  *static_cast<Real*>(results.total) = static_cast<Real>(total);
}

// `graphs` may be null, here and in align().
ctc_op_fault loss(const ctc_op_batch& batch, const ctc_op_graphs* graphs,
                  const ctc_op_loss_results& results, ctc_op_context& context) {
  if (!is_reduction_well_formed(results)) return bad_description;
  cpu::Task task{loss_goal(results.gradients), &batch, {}, &results};
  task.graphs = graphs;
  if (auto fault = compute(task, results.costs, context); fault.kind) return fault;
  const cpu::FloatMode mode;
  if (results.total) {
    (batch.dtype == CTC_OP_FLOAT64
         ? reduce_costs<double>
         : reduce_costs<float>)(with_lengths_for_the_mean(batch, graphs), results);
  }
  return no_fault;
}

ctc_op_fault multiply_by_hessian(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                                 const ctc_op_direction* given, ctc_op_context& context) {
  if (!given || !is_reduction_well_formed(results)) return bad_description;
  ctc_op_batch direction = batch;
  direction.scores = given->values;
  direction.frame_stride = given->frame_stride;
  direction.utterance_stride = given->utterance_stride;
  cpu::Task task{cpu::Goal::curvature, &batch, {}, &results};
  task.direction = &direction;
  const bool has_arrays = batch.frames == 0 || (results.gradients && given->values);
  return compute(task, results.costs && has_arrays, context);
}

ctc_op_fault find_occupancies(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                              void* const* occupancies, ctc_op_context& context) {
  cpu::Task task{cpu::Goal::occupancy, &batch, {}, &results};
  task.occupancies = occupancies;
  return compute(task, results.costs && !results.gradients && occupancies, context);
}

ctc_op_fault align(const ctc_op_batch& batch, const ctc_op_graphs* graphs,
                   const ctc_op_alignment_results& results, ctc_op_context& context) {
  const bool has_results = results.paths && results.log_probabilities && results.outcomes;
  cpu::Task task{cpu::Goal::alignment, &batch, {}, nullptr, &results};
  task.graphs = graphs;
  return compute(task, has_results, context);
}

ctc_op_fault rescale(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                     ctc_op_context& context) {
  if (auto fault = check_rescaling(batch, results); fault.kind) return fault;
  ctc_op_batch whole = batch;
  whole.frame_counts = whole.label_counts = nullptr;
  whole.label_capacity = 0;
  cpu::Task task{cpu::Goal::rescaling, &whole, {}, &results};
  task.extent.work = static_cast<double>(batch.frames * batch.utterances * batch.classes) / 8;
  cpu::run(task, context);
  return no_fault;
}

ctc_op_fault decode_greedily(ctc_op_batch batch, const cpu::GreedyResults& results,
                             ctc_op_context& context) {
  batch.label_counts = nullptr;
  batch.label_capacity = 0;
  cpu::Task task{cpu::Goal::greedy_decoding, &batch};
  task.greedy = &results;
  if (auto fault = check_setting(batch, context, task.extent); fault.kind) return fault;
  if (task.extent.frames > 0 && !(batch.scores && results.labels)) return bad_description;
  if (batch.utterances > 0 && !results.counts) return bad_description;
  cpu::run(task, context);
  for (int64_t n = 0; n < batch.utterances; ++n) {
    if (results.counts[n] < 0) return bad_frame(n, -1 - results.counts[n], true);
  }
  return no_fault;
}

}  // namespace
}  // namespace ctc_op

using namespace ctc_op;

ctc_op_status ctc_op_check(const ctc_op_batch* given, ctc_op_context* given_context) {
  return report(given, given_context, [](const ctc_op_batch& batch, ctc_op_context& context) {
    Extent extent;
    return check_input(batch, context, extent);
  });
}

ctc_op_status ctc_op_loss_workspace(const ctc_op_batch* batch, int with_gradients,
                                    ctc_op_context* context, size_t* bytes) {
  return measure(loss_goal(with_gradients), batch, context, bytes);
}

ctc_op_status ctc_op_loss(const ctc_op_batch* batch, const ctc_op_loss_results* results,
                          ctc_op_context* context) {
  return ctc_op_graph_loss(batch, nullptr, results, context);
}

ctc_op_status ctc_op_graph_loss(const ctc_op_batch* batch, const ctc_op_graphs* graphs,
                                const ctc_op_loss_results* results, ctc_op_context* context) {
  return report(batch, results, context, [&](const auto& known, const auto& wanted, auto& setting) {
    return loss(known, graphs, wanted, setting);
  });
}

ctc_op_status ctc_op_align_workspace(const ctc_op_batch* batch, ctc_op_context* context,
                                     size_t* bytes) {
  return measure(cpu::Goal::alignment, batch, context, bytes);
}

ctc_op_status ctc_op_align(const ctc_op_batch* batch, const ctc_op_alignment_results* results,
                           ctc_op_context* context) {
  return ctc_op_graph_align(batch, nullptr, results, context);
}

ctc_op_status ctc_op_graph_align(const ctc_op_batch* batch, const ctc_op_graphs* graphs,
                                 const ctc_op_alignment_results* results, ctc_op_context* context) {
  return report(batch, results, context, [&](const auto& known, const auto& wanted, auto& setting) {
    return align(known, graphs, wanted, setting);
  });
}

ctc_op_status ctc_op_rescale(const ctc_op_batch* batch, const ctc_op_loss_results* results,
                             ctc_op_context* context) {
  return report(batch, results, context, rescale);
}

ctc_op_status ctc_op_multiply_by_hessian(const ctc_op_batch* batch,
                                         const ctc_op_direction* direction,
                                         const ctc_op_loss_results* results,
                                         ctc_op_context* context) {
  return report(batch, results, context, [&](const auto& known, const auto& wanted, auto& setting) {
    return multiply_by_hessian(known, wanted, direction, setting);
  });
}

ctc_op_status ctc_op_label_occupancies(const ctc_op_batch* batch, void** occupancies,
                                       const ctc_op_loss_results* results,
                                       ctc_op_context* context) {
  return report(batch, results, context, [&](const auto& known, const auto& wanted, auto& setting) {
    return find_occupancies(known, wanted, occupancies, setting);
  });
}

ctc_op_status ctc_op_log_totals(const ctc_op_batch* given, double* log_totals,
                                ctc_op_context* given_context) {
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    cpu::Task task{cpu::Goal::log_totals, &batch};
    task.log_totals = log_totals;
    return batch.utterances == 1 ? compute(task, log_totals, context) : bad_description;
  });
}

int ctc_op_are_labels(const ctc_op_batch* batch, const int64_t* labels, int64_t count) {
  return std::all_of(labels, labels + count,
                     [&](int64_t label) { return is_label(*batch, label); });
}

int64_t ctc_op_prefix_state_size(int64_t frames) { return cpu::prefix_state_size(frames); }

ctc_op_status ctc_op_score_prefixes(const ctc_op_batch* given, const double* log_totals,
                                    int64_t prefix_count, double** states, double** ancestors,
                                    const int64_t* new_label_counts, const int64_t* new_labels,
                                    int64_t candidate_count, const int64_t* candidates,
                                    double* scores, ctc_op_context* given_context) {
  const cpu::PrefixStep step{log_totals, prefix_count,    states,     ancestors, new_label_counts,
                             new_labels, candidate_count, candidates, scores};
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    cpu::Task task{cpu::Goal::prefix_scores, &batch};
    task.prefixes = &step;
    return batch.utterances == 1 ? compute(task, true, context) : bad_description;
  });
}

ctc_op_status ctc_op_greedy_decode(const ctc_op_batch* given, int64_t* labels, int64_t* counts,
                                   ctc_op_context* given_context) {
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    return decode_greedily(batch, {labels, counts}, context);
  });
}

int64_t ctc_op_frames_from_percentages(const double* percentages, int64_t count, int64_t frames,
                                       int64_t* frame_counts) {
  for (int64_t n = 0; n < count; ++n) {
    frame_counts[n] = frames_from_percentage(percentages[n], frames);
    if (frame_counts[n] < 0) return n;
  }
  return count;
}

void ctc_op_prefer_huge_pages(uintptr_t address, size_t bytes) {
  prefer_huge_pages(reinterpret_cast<void*>(address), bytes);
}

int ctc_op_default_threads() { return cpu::default_threads(); }

int ctc_op_cpu_quota(const char* root) { return cpu_quota(root); }

int ctc_op_best_instruction_set() { return cpu::best_instruction_set(); }

#include "tracer/read/remarks.h"

#include <algorithm>
#include <map>
#include <set>

#include "shim/base/units.h"
#include "text/size.h"
#include "tracer/paging/words.h"

namespace hbmshim::analysis {
namespace {

// What is less than this part of the tensors' peak would not have saved the job.
constexpr std::uint64_t kWorthwhile = 20;
// Expandable segments leave about a hundredth of the cache free.
constexpr std::uint64_t kWorthMending = 40;
constexpr std::uint64_t kFewestRises = 8;
constexpr std::size_t kFewestOtherSteps = 4;

std::string stranded(const ProcessSummary& process) {
  if (!process.last_refusal || !process.last_refusal->is_raised) return "";
  const CardUse& card = process.last_refusal->card;
  const std::uint64_t free = card.free_in_cache();
  if (card.segments_grow || free < process.last_refusal->requested || free < card.segments / kWorthMending)
    return "";
  return size_text(free) + " were free in PyTorch's cache when " +
         size_text(process.last_refusal->requested) +
         " were refused, but in pieces between live tensors. Try "
         "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
}

std::string growth(const Stacks& stacks, const TensorSummary& tensors) {
  struct Sum {
    std::uint64_t each_step = 0;
    std::uint64_t held = 0;
    std::uint64_t steps = 0;
  };
  std::map<SiteId, Sum> sites;
  Sum all;
  for (const TensorUsage& usage : tensors.usages) {
    const TensorUsage::Growth& run = usage.growth;
    const std::uint64_t steps = run.last_step - run.first_step;
    if (run.rises < kFewestRises || steps == 0) continue;
    // With accumulated gradients a site may grow only in every few steps.
    if (tensors.steps - run.last_step > 2 * steps / (run.rises - 1)) continue;
    for (Sum* sum : {&all, &sites[stacks.stacks[usage.stack].site]}) {
      sum->each_step += saturating_sub(run.at_last.bytes, run.at_first.bytes) / steps;
      sum->held += run.at_last.bytes;
      sum->steps = std::max(sum->steps, steps);
    }
  }
  if (sites.empty() || all.held < tensors.peak_bytes / kWorthwhile) return "";
  const auto& [site, sum] =
      *std::ranges::max_element(sites, {}, [](const auto& entry) { return entry.second.held; });
  return stacks.frame_of_site(site).short_text() + " has grown by " + size_text(sum.each_step) +
         " a step over the last " + paging::counted(sum.steps, "step") + ", to " + size_text(sum.held) +
         (sites.size() > 1 ? "; with " + paging::counted(sites.size() - 1, "other site") + " it is " +
                                 size_text(all.each_step) + " a step"
                           : "") +
         ". Something keeps those tensors, such as a list of outputs, or of losses that still have their "
         "graphs.";
}

// The step of the error, or else of the peak, against the others.
Remark outlier(const ProcessSummary& process) {
  const std::optional<LastRefusal>& refusal = process.last_refusal;
  const bool is_refused = refusal && refusal->is_raised;
  const TensorSummary& tensors = process.tensors;
  const std::uint64_t step = is_refused ? refusal->moment.step : tensors.peak.step;
  std::vector<Amount> others = tensors.activations;
  if (others.size() <= kFewestOtherSteps || tensors.steps - step >= others.size()) return {};

  const auto place = others.end() - 1 - static_cast<std::ptrdiff_t>(tensors.steps - step);
  Amount own = *place;
  if (is_refused && refusal->for_activation) own.bytes += refusal->requested;
  others.erase(place);
  const auto usual = [&](std::uint64_t Amount::*figure) {
    std::ranges::sort(others, {}, figure);
    return others[others.size() * 9 / 10].*figure;
  };
  const std::uint64_t bytes = usual(&Amount::bytes);
  const std::uint64_t blocks = usual(&Amount::blocks);
  if (own.bytes / 3 < bytes / 2 || saturating_sub(own.bytes, bytes) < tensors.peak_bytes / kWorthwhile)
    return {};

  const std::string text = "Step " + std::to_string(step) + " needed " + (is_refused ? "at least " : "") +
                           size_text(own.bytes) + " for activations, while nine in ten of the other " +
                           std::to_string(others.size()) + " needed at most " + size_text(bytes) + ". ";
  // Forward passes in a row are one step. A larger batch has larger tensors, and no more of them.
  if (own.blocks <= blocks + blocks / 2)
    return {"batch", text + "Look at that batch: cap the length of its samples, or batch by size."};
  return {"graphs",
          text + "They are " + std::to_string(own.blocks) + " tensors, against " + std::to_string(blocks) +
              ". If that is an evaluation, see that it runs under torch.no_grad() and keeps no outputs."};
}

}  // namespace

std::vector<Remark> hidden_caches(const Stacks& stacks, std::span<const ProcessSummary> processes) {
  static const std::map<std::string, std::string_view> kWaysOut = {
      {"CuPy", "cupy.cuda.set_allocator(None)"},
      {"JAX", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"},
      {"PyTorch", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"},
      {"RMM", "a resource that is no pool"},
      {"TensorFlow", "TF_GPU_ALLOCATOR=cuda_malloc_async"}};
  std::set<std::string> found;
  for (const ProcessSummary& process : processes) {
    for (const Usage& usage : process.usages) {
      const std::string& library = stacks.stacks[usage.stack].library;
      const bool is_seen = usage.is_segment || usage.on_host() ||
                           usage.route == trace::Route::kStreamOrdered ||
                           (library == "PyTorch" && process.tensors.pytorch_is_watched);
      if (!is_seen && kWaysOut.contains(library)) found.insert(library);
    }
  }
  std::vector<Remark> remarks;
  remarks.reserve(found.size());
  for (const std::string& name : found) {
    remarks.push_back(
        {name, (name + "'s cache hides single arrays from this trace, unless it was turned off with ")
                   .append(kWaysOut.at(name))
                   .append(". Its blocks stand under the line that first needed them, count in full "
                           "however little of them is used, and are kept until the exit: that is no leak.")});
  }
  return remarks;
}

std::vector<Remark> advice_for(const Stacks& stacks, const ProcessSummary& process) {
  std::vector<Remark> advice = {
      {"growth", growth(stacks, process.tensors)}, outlier(process), {"stranded", stranded(process)}};
  std::erase_if(advice, [](const Remark& remark) { return remark.text.empty(); });
  return advice;
}

}  // namespace hbmshim::analysis

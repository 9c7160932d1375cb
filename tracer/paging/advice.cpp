#include "tracer/paging/advice.h"

#include "text/size.h"
#include "tracer/paging/words.h"

namespace hbmshim::paging {
namespace {

using enum trace::PageEventKind;

std::string fault_cost(const Figures& figures) {
  std::string text;
  if (figures[kGpuFault].amount > 0) {
    text += " The GPU waited " + time_text(figures[kGpuFault].ns) + " for " +
            counted(figures[kGpuFault].amount, "fault group") + ".";
  }
  if (figures[kCpuFault].amount > 0)
    text += " The CPU took " + counted(figures[kCpuFault].amount, "fault") + ".";
  return text;
}

std::string moved_by_faults(const Figures& figures) {
  return size_text(figures[kToDevice].fault_driven()) + " to the GPU and " +
         size_text(figures[kToHost].fault_driven()) + " to the host";
}

Advice prefetch_it(const Finding& finding) {
  const bool mostly_in =
      finding.figures[kToDevice].fault_driven() > 2 * finding.figures[kToHost].fault_driven();
  const bool mostly_out =
      finding.figures[kToHost].fault_driven() > 2 * finding.figures[kToDevice].fault_driven();
  const std::string in = "to the device before the kernel that uses it";
  const std::string out = "to the host before the CPU reads the result";
  return {AdviceKind::kFirstTouch, finding,
          "Faults moved " + moved_by_faults(finding.figures) + "." + fault_cost(finding.figures),
          "Call cudaMemPrefetchAsync " +
              (mostly_in    ? in
               : mostly_out ? out
                            : in + ", and " + out) +
              "."};
}

Advice settle_it(const Finding& finding) {
  std::string evidence = size_text(finding.bytes) +
                         " of pages went back and forth three times or more: faults moved " +
                         moved_by_faults(finding.figures) + "." + fault_cost(finding.figures);
  if (const std::uint64_t times = finding.figures[kThrashing].events; times > 0)
    evidence += " The driver saw thrashing " + counted(times, "time") + ".";
  return {
      AdviceKind::kBouncing, finding, evidence,
      "Keep the pages on one side: move the CPU's part into a kernel or an allocation of its own, or call "
      "cudaMemAdvise with SetPreferredLocation for the host and SetAccessedBy for the device."};
}

Advice unmanage_it(const Finding& finding) {
  return {AdviceKind::kDeviceOnly, finding,
          "In this run the CPU touched none of these " + size_text(finding.bytes) + ", and no page moved." +
              fault_cost(finding.figures),
          "Allocate it with cudaMalloc."};
}

}  // namespace

std::string_view key_of(AdviceKind kind) {
  constexpr std::array<std::string_view, 3> kKeys = {"first_touch", "bouncing", "device_only"};
  return kKeys[static_cast<std::size_t>(kind)];
}

std::string_view title_of(AdviceKind kind) {
  constexpr std::array<std::string_view, 3> kTitles = {
      "Faults do the work of a prefetch", "Pages bounce between CPU and GPU", "This need not be managed"};
  return kTitles[static_cast<std::size_t>(kind)];
}

std::vector<Advice> advise(const SiteTally& site, const Coverage& coverage, bool whole_run) {
  std::vector<Advice> advice;
  if (site.bouncing.regions > 0) advice.push_back(settle_it(site.bouncing));
  if (site.first_touch.regions > 0) advice.push_back(prefetch_it(site.first_touch));
  // Followed wrongly, this one would crash the program, and it rests on what did not happen.
  if (site.regions > 0 && site.device_only.regions == site.regions && whole_run &&
      coverage.sees_every_cpu_access())
    advice.push_back(unmanage_it(site.device_only));
  return advice;
}

}  // namespace hbmshim::paging

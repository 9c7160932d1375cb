#include "tools/hbmshim/trace_input.h"

#include <filesystem>
#include <new>

#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/values.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/progress.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

template <typename Number>
std::vector<Number> listed_numbers(const std::string& option, const std::vector<std::string>& lists) {
  std::vector<Number> numbers;
  for (const std::string& list : lists) {
    for (const std::string_view part : config::split_at(',', list))
      numbers.push_back(whole_number(option, part));
  }
  return numbers;
}

analysis::Options options_of(const TraceInput& input) {
  analysis::Options options{.ranks = listed_numbers<std::int64_t>("--rank", input.ranks),
                            .pids = listed_numbers<std::uint64_t>("--pid", input.pids),
                            .symbol_folders = input.symbol_folders};
  for (const std::string& folder : input.symbol_folders) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      throw Failure("--symbols is " + config::in_quotes(folder) + ", which is no folder");
    }
  }
  if (input.short_lived) {
    const auto time = config::parse_duration(config::trimmed(*input.short_lived));
    if (!time) {
      throw Failure("--short-lived is " + config::in_quotes(*input.short_lived) +
                    "; give a time such as 5ms or 2s");
    }
    options.short_lived_ns = static_cast<std::uint64_t>(std::chrono::nanoseconds(*time).count());
  }
  return options;
}

}  // namespace

std::uint32_t whole_number(const std::string& option, std::string_view text) {
  const std::optional<int> number = config::parse_ordinal(text);
  if (!number) throw Failure(option + " is " + config::in_quotes(text) + "; give a whole number, from 0 up");
  return static_cast<std::uint32_t>(*number);
}

analysis::Analysis read_traces(const TraceInput& input, std::vector<analysis::Observer*> observers) {
  analysis::Options options = options_of(input);
  options.observers = std::move(observers);
  analysis::Analysis analysis;
  try {
    Progress progress("reading", "of traces");
    options.progress = [&](std::uint64_t done, std::uint64_t total) { progress.show(done, total); };
    analysis = analysis::analyse(input.paths, options);
  } catch (const trace::TraceError& error) {
    throw Failure(error.what());
  } catch (const std::bad_alloc&) {
    throw Failure(
        "there is not enough host memory for these traces; read fewer at a time with --rank or --pid");
  }
  for (const std::string& warning : analysis.warnings) report_warning(warning);
  return analysis;
}

}  // namespace hbmshim::command

#include "tools/hbmshim/trace_report.h"

#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/values.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/output_file.h"
#include "tools/hbmshim/report.h"
#include "tools/html/page.h"
#include "tools/report/diff_text.h"
#include "tools/report/gates.h"
#include "tools/report/managed_text.h"
#include "tools/report/report_json.h"
#include "tools/report/report_text.h"
#include "tools/report/since_report.h"

namespace hbmshim::command {
namespace {

report::Style style_of(const ListingRequest& request) {
  constexpr std::size_t kRowsInTerminal = 10;
  constexpr std::size_t kRowsInJson = 100;
  const std::size_t usual = request.json ? kRowsInJson : kRowsInTerminal;
  return {request.top ? whole_number("--top", *request.top) : usual, request.whole_stacks};
}

report::Gates gates_of(const ReportRequest& request) {
  report::Gates gates{.no_leak = request.fail_on_leak};
  if (request.max_peak && !(gates.max_peak = config::parse_size(config::trimmed(*request.max_peak)))) {
    throw Failure("--max-peak is " + config::in_quotes(*request.max_peak) +
                  "; give a size such as 20G or 512M");
  }
  return gates;
}

analysis::Analysis read_into_page(const TraceInput& input, analysis::ManagedObserver& managed,
                                  const std::string& path) {
  OutputFile file(path);
  html::Page page;
  analysis::Analysis analysis = read_traces(input, {&managed, &page});
  file.write(page.finish(analysis, managed));
  file.finish();
  return analysis;
}

int pass_gates(const analysis::Analysis& analysis, const report::Gates& gates) {
  const report::Judgement judgement = judge(analysis, gates);
  for (const std::string& reason : judgement.reasons) report_error(reason);
  return static_cast<int>(judgement.verdict);
}

int report_since(const std::string& mark, const ReportRequest& request, const report::Style& style,
                 report::Gates gates) {
  if (request.html || request.fail_on_leak)
    throw Failure("--since tells only a peak, and does not go with --html or --fail-on-leak");
  analysis::SinceObserver since(mark);
  const analysis::Analysis analysis = read_traces(request.input, {&since});
  for (std::size_t index = 0; index < analysis.processes.size(); ++index) {
    const analysis::Since& one = since.processes()[index];
    if (one.has_mark) continue;
    const analysis::ProcessSummary& process = analysis.processes[index];
    throw Failure("the trace of " + process.label() + " has no mark " + config::in_quotes(mark) +
                  (process.lacks_calls() ? "; " + process.incompleteness()
                   : one.lacks_events    ? "; if it was dropped at the size cap, raise --trace-cap"
                                         : "; marks are recorded once CUDA is initialised"));
  }
  write_output(request.json ? report::since_json(analysis, since, style)
                            : report::since_text(analysis, since, style));
  gates.since = &since;
  return pass_gates(analysis, gates);
}

}  // namespace

int trace_report(const ReportRequest& request) {
  const report::Style style = style_of(request);
  const report::Gates gates = gates_of(request);
  if (request.since) return report_since(*request.since, request, style, gates);
  analysis::ManagedObserver managed;
  const analysis::Analysis analysis = request.html ? read_into_page(request.input, managed, *request.html)
                                                   : read_traces(request.input, {&managed});
  if (request.html != "-") {
    write_output(request.json
                     ? report::report_json(analysis, managed, style)
                     : report::report_text(analysis, style) + report::managed_text(analysis, managed, style));
  }
  return pass_gates(analysis, gates);
}

int trace_diff(const ListingRequest& request) {
  if (request.input.paths.size() != 2) throw Failure("give two traces or folders: hbmshim diff BEFORE AFTER");
  const report::Style style = style_of(request);
  const auto read = [&](const std::string& path) {
    TraceInput one = request.input;
    one.paths = {path};
    return read_traces(one);
  };
  const analysis::Analysis before = read(request.input.paths[0]);
  const analysis::Analysis after = read(request.input.paths[1]);
  write_output(request.json ? report::diff_json(before, after, style)
                            : report::diff_text(before, after, style));
  return 0;
}

}  // namespace hbmshim::command

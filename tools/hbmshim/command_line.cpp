#include "tools/hbmshim/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <memory>
#include <utility>

#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "tools/doctor/checkup.h"
#include "tools/hbmshim/cdi.h"
#include "tools/hbmshim/doctor.h"
#include "tools/hbmshim/export.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/limit.h"
#include "tools/hbmshim/metrics.h"
#include "tools/hbmshim/name_sites.h"
#include "tools/hbmshim/outline.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/run.h"
#include "tools/hbmshim/run_arguments.h"
#include "tools/hbmshim/run_help.h"
#include "tools/hbmshim/status.h"
#include "tools/hbmshim/suspend.h"
#include "tools/hbmshim/top.h"
#include "tools/hbmshim/trace_report.h"

namespace hbmshim::command {
namespace {

Action print(std::string text) {
  return [text = std::move(text)] {
    write_output(text);
    return 0;
  };
}

CLI::Option* add_setting(CLI::App& command, const config::SettingSpec& setting) {
  return (setting.is_switch() ? command.add_flag(setting.option()) : command.add_option(setting.option()))
      ->take_last();
}

void add_if_given(const CLI::App& command, const config::SettingSpec& setting,
                  std::vector<SettingOption>& options) {
  const std::vector<std::string>& values = command.get_option(setting.option())->results();
  if (!values.empty()) options.push_back({&setting, values.back()});
}

void add_run(CLI::App& app, std::vector<std::string> program, Action& action) {
  CLI::App* command = app.add_subcommand("run", "Run a program with its GPU memory served from the pool");
  command->formatter_fn([](const CLI::App*, const std::string&, CLI::AppFormatMode) { return run_help(); });
  for (const config::SettingSpec& setting : config::all_settings()) add_setting(*command, setting);

  command->callback([command, program = std::move(program), &action] {
    if (program.empty()) throw Failure("no program to run; usage: " + std::string(kRunUsage));
    RunRequest request{.program = program};
    for (const config::SettingSpec& setting : config::all_settings())
      add_if_given(*command, setting, request.options);
    action = [request] { return run(request); };
  });
}

// `value` is a string, or an optional one.
template <typename Value>
CLI::Option* add_text(CLI::App& command, const std::string& name, Value& value, const std::string& help) {
  const auto store = [&value, name](const CLI::results_t& words) {
    if (name.starts_with('-') && words.back().starts_with("--"))
      throw Failure(name + " needs a value, and not the option " + config::in_quotes(words.back()));
    value = words.back();
    return true;
  };
  return command.add_option(name, store, help);
}

// Each use of the option adds one value.
CLI::Option* add_texts(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                       const std::string& help) {
  const auto store = [&values](const CLI::results_t& words) {
    values = words;
    return true;
  };
  return command.add_option(name, store, help)->take_all();
}

void add_switch(CLI::App& command, const std::string& name, bool& value, const std::string& help) {
  command.add_flag_callback(
      name, [&value] { value = true; }, help);
}

// The request lives as long as the subcommand or the action does.
template <typename Request>
Request& add_request(CLI::App& command, int (*perform)(const Request&), Action& action) {
  const auto request = std::make_shared<Request>();
  if constexpr (requires { request->runtime_dir; }) {
    add_text(command, "--runtime-dir", request->runtime_dir,
             "The folder of the ledgers, as HBMSHIM_RUNTIME_DIR")
        ->type_name("PATH");
  }
  command.callback([=, &action] { action = [=] { return perform(*request); }; });
  return *request;
}

void add_status(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("status", "Show each card's processes, and what each group holds");
  StatusRequest& request = add_request(command, status, action);
  add_text(command, "GROUP", request.group, "Only this group");
  add_text(command, "--user", request.user, "Only this user's processes and groups")->type_name("USER");
  command.add_flag_callback(
      "--json", [&request] { request.json = true; }, "Print JSON, with sizes in bytes");
}

void add_top(CLI::App& app, Action& action) {
  add_request(*app.add_subcommand("top", "Show the same live, until q is pressed"), top, action);
}

void add_limit(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("limit", "Change the limit of a running group");
  LimitRequest& request = add_request(command, limit, action);
  add_text(command, "GROUP", request.group, "A name that hbmshim status shows")->required();
  add_text(command, "LIMIT", request.limit, "20G, 25%, 0=20G,1=8G, GPU-<uuid>=20G or none")->required();
  add_text(command, "--user", request.user, "For root: whose group, if several users have one of that name")
      ->type_name("USER");
}

void add_job(CLI::App& command, JobName& job) {
  add_text(command, "GROUP", job.group, "A name that hbmshim status shows");
  add_text(command, "--pid", job.pid, "One process, in place of a group")->type_name("N");
  add_text(command, "--user", job.user, "For root: whose group, if several users have one of that name")
      ->type_name("USER");
}

void add_suspend(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("suspend", "Move a job's memory to the host, and hold its GPU calls");
  SuspendRequest& request = add_request(command, suspend, action);
  add_job(command, request.job);
  add_switch(command, "--until-used", request.until_used, "Let the job's next GPU call bring it back");
  add_text(command, "--timeout", request.timeout, "How long to try for a pause in the job's GPU work (30s)")
      ->type_name("TIME");
}

void add_resume(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("resume", "Bring a suspended job back, once there is room");
  add_job(command, add_request(command, resume, action).job);
}

void add_metrics(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("metrics", "Print or serve metrics for Prometheus");
  MetricsRequest& request = add_request(command, metrics, action);
  add_text(command, "--listen", request.listen, "Serve /metrics; the address is 127.0.0.1 unless given")
      ->type_name("[ADDRESS:]PORT");
  add_switch(command, "--hide-commands", request.hide_commands, "Leave command lines out of the labels");
}

void add_trace_input(CLI::App& command, TraceInput& input) {
  add_texts(command, "TRACE", input.paths, "A trace, or a folder of them")
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  add_texts(command, "--rank", input.ranks, "Only these ranks")->type_name("N[,N]");
  add_texts(command, "--pid", input.pids, "Only these processes")->type_name("N[,N]");
  add_texts(command, "--symbols", input.symbol_folders, "Look here too for binaries and their debug files")
      ->type_name("FOLDER");
}

void add_listing(CLI::App& command, ListingRequest& request) {
  add_trace_input(command, request.input);
  add_text(command, "--top", request.top, "Rows in each list (10, in JSON 100); 0 for all")->type_name("N");
  add_switch(command, "--stacks", request.whole_stacks,
             "Show every stack of a call site, with no frame folded");
  add_switch(command, "--json", request.json, "Print JSON, with sizes in bytes");
}

void add_report(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("report", "Show from traces what held GPU memory, and why a job ran out");
  ReportRequest& request = add_request(command, trace_report, action);
  add_listing(command, request);
  add_text(command, "--html", request.html, "Also write a web page, which needs no other file")
      ->type_name("FILE");
  add_text(command, "--short-lived", request.input.short_lived,
           "The longest life that counts as short (10ms)")
      ->type_name("TIME");
  add_text(command, "--since", request.since, "Only the peak of what was allocated after this mark")
      ->type_name("MARK");
  add_text(command, "--max-peak", request.max_peak, "Fail if the peak of any process is above this")
      ->type_name("SIZE");
  add_switch(command, "--fail-on-leak", request.fail_on_leak, "Fail if any block was never freed");
  command.footer("The exit status is 1 if a gate fails, and 2 if a trace lacks calls and so cannot pass it.");
}

void add_diff(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("diff", "Show which call sites grew from one run to another");
  add_listing(command, add_request(command, trace_diff, action));
  command.get_option("TRACE")->description("Two traces or folders: before, then after");
}

void add_export(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("export", "Convert traces for pprof, Perfetto or flame graph tools");
  ExportRequest& request = add_request(command, export_traces, action);
  add_trace_input(command, request.input);
  add_text(command, "-f,--format", request.format, "pprof, chrome (JSON for Perfetto) or folded")
      ->type_name("FORMAT")
      ->required();
  add_text(command, "-o,--output", request.output, "Where to write, if not to standard output")
      ->type_name("FILE");
  add_text(command, "--measure", request.measure, "What a stack counts for (peak_bytes)")
      ->type_name("MEASURE");
  add_text(command, "--short-lived", request.input.short_lived,
           "The longest life that counts as short (10ms)")
      ->type_name("TIME");
  add_switch(command, "--pinned-host", request.pinned_host,
             "Count pinned host memory, and not device memory");
  add_switch(command, "--every-event", request.every_event, "For chrome: leave nothing out of a long trace");
  command.footer("Measures: " + measure_names() + ".");
}

void add_doctor(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("doctor", "Examine the driver, the cards and this installation");
  DoctorRequest& request = add_request(command, doctor, action);
  command.add_flag_callback(
      "--json", [&request] { request.json = true; }, "Print JSON");
  command.add_flag_callback(
      "--no-self-test", [&request] { request.self_test = false; }, "Make no context, and take no GPU memory");
  add_text(command, "--timeout", request.timeout, "How long the driver and each self-test may take (60s)")
      ->type_name("TIME");
  add_text(command, "--root", request.root,
           "Read proc, sys and dev in this folder, such as a host's mounted root")
      ->type_name("FOLDER");
  add_text(command, doctor::kChildOption, request.child, "")->group("");
  command.footer("The exit status is 1 if there is a problem, and 0 if there are at most warnings.");
}

void add_cdi(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("cdi", "Write a CDI device that puts containers under a limit");
  CdiRequest& request = add_request(command, cdi, action);
  add_text(command, "DEVICE", request.device, "Its name: letters, digits, and between them . _ and -")
      ->required();
  command.get_option("--runtime-dir")->description("The machine's meeting place, as HBMSHIM_RUNTIME_DIR");
  add_text(command, "--cdi-dir", request.folder, "Where to write (/etc/cdi)")->type_name("FOLDER");
  for (const config::SettingSpec* setting : device_settings())
    add_setting(command, *setting)->type_name(std::string(setting->placeholder))->description("As for run");
  command.parse_complete_callback([&command, &request] {
    for (const config::SettingSpec* setting : device_settings())
      add_if_given(command, *setting, request.options);
  });
  command.footer(
      "podman run and docker run take it as --device hbmshim/memory=DEVICE. Each container gets the whole "
      "limit, "
      "unless --group names one for them to share. Paths in settings are the container's.");
}

OptionOutline outline_of(const CLI::Option& option) {
  OptionOutline outline{.help = option.get_description(), .required = option.get_required()};
  for (const std::string& name : option.get_snames()) outline.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) outline.names.push_back("--" + name);
  outline.repeats = option.get_expected_max() > 1;
  if (option.get_positional()) {
    outline.placeholder = option.get_name(true);
  } else if (option.get_expected_min() > 0) {
    outline.placeholder = option.get_type_name().empty() ? "VALUE" : option.get_type_name();
  }
  if (const config::SettingSpec* setting = config::find_setting(option.get_name());
      setting && !option.get_positional())
    outline.words = fixed_words(*setting);
  if (outline.placeholder == "FORMAT") outline.words = words_of(kFormatNames);
  if (outline.placeholder == "MEASURE") outline.words = words_of(measure_names());
  return outline;
}

// What has no group is hidden.
Outline outline_of(const CLI::App& app) {
  Outline outline;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    if (command->get_group().empty()) continue;
    if (command->get_name() == "run") {
      outline.push_back(run_outline(command->get_description()));
      continue;
    }
    outline.push_back({command->get_name(), command->get_description(), command->get_footer(), {}});
    if (outline.back().footer == app.get_footer()) outline.back().footer.clear();  // inherited
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_group().empty() || option == command->get_help_ptr()) continue;
      outline.back().options.push_back(outline_of(*option));
    }
  }
  return outline;
}

// For the build, which makes the man page and the completion.
void add_outlines(CLI::App& app, Action& action) {
  app.add_flag_callback("--outline-as-roff", [&] { action = print(outline_as_roff(outline_of(app))); })
      ->group("");
  app.add_flag_callback("--outline-as-bash", [&] { action = print(outline_as_bash(outline_of(app))); })
      ->group("");
}

}  // namespace

Action parse_command_line(std::vector<std::string> arguments) {
  CLI::App app("Serves the GPU memory of an unchanged CUDA program from a pool that is already mapped.",
               "hbmshim");
  app.set_version_flag("--version", "hbmshim " HBMSHIM_VERSION);
  app.footer("`hbmshim SUBCOMMAND --help` lists the options of a subcommand.");
  app.require_subcommand(0, 1);

  check_cdi_options(arguments);
  Action action;
  add_run(app, take_program(arguments), action);
  add_status(app, action);
  add_top(app, action);
  add_limit(app, action);
  add_suspend(app, action);
  add_resume(app, action);
  add_metrics(app, action);
  add_report(app, action);
  add_diff(app, action);
  add_export(app, action);
  add_doctor(app, action);
  add_cdi(app, action);
  app.add_subcommand("name-sites")->group("")->callback([&action] { action = name_sites; });
  add_outlines(app, action);

  try {
    std::reverse(arguments.begin(), arguments.end());  // CLI11 takes them from the back
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print(std::string(version.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    throw Failure(config::printable(error.what()) + "; see hbmshim --help");
  }
  if (!action) throw Failure("no subcommand; try " + std::string(kRunUsage) + ", or hbmshim --help");
  return action;
}

}  // namespace hbmshim::command

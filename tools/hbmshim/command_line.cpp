#include "tools/hbmshim/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>
#include <utility>

#include "shim/config/printable.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/run.h"
#include "tools/hbmshim/run_arguments.h"
#include "tools/hbmshim/run_help.h"

namespace hbmshim::command {
namespace {

Action print(std::string text) {
  return [text = std::move(text)] {
    if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) != 0) {
      throw Failure("cannot write to standard output");
    }
    return 0;
  };
}

void add_run(CLI::App& app, std::vector<std::string> program, Action& action) {
  CLI::App* command = app.add_subcommand("run", "Run a program with its GPU memory served from the pool");
  command->formatter_fn([](const CLI::App*, const std::string&, CLI::AppFormatMode) { return run_help(); });
  for (const config::SettingSpec& setting : config::all_settings()) {
    (setting.is_switch() ? command->add_flag(setting.option()) : command->add_option(setting.option()))
        ->take_last();
  }

  command->callback([command, program = std::move(program), &action] {
    if (program.empty()) throw Failure("no program to run; usage: " + std::string(kRunUsage));
    RunRequest request{.program = program};
    for (const config::SettingSpec& setting : config::all_settings()) {
      const std::vector<std::string>& values = command->get_option(setting.option())->results();
      if (!values.empty()) request.options.push_back({&setting, values.back()});
    }
    action = [request] { return run(request); };
  });
}

}  // namespace

Action parse_command_line(std::vector<std::string> arguments) {
  CLI::App app("Serves the GPU memory of an unchanged CUDA program from a pool that is already mapped.",
               "hbmshim");
  app.set_version_flag("--version", "hbmshim " HBMSHIM_VERSION);
  app.footer("`hbmshim SUBCOMMAND --help` lists the options of a subcommand.");
  app.require_subcommand(0, 1);

  Action action;
  add_run(app, take_program(arguments), action);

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

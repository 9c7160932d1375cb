#include "tools/hbmshim/run.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "shim/config/job.h"
#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/library.h"
#include "tools/hbmshim/preload.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

void set_variable(const char* name, const std::string& value) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the command has one thread.
  if (setenv(name, value.c_str(), 1) != 0) throw std::system_error(errno, std::generic_category(), name);
}

// The library reads a path at cuInit, when the program or its children may be in another folder.
void make_paths_absolute() {
  for (const config::SettingSpec& setting : config::all_settings()) {
    const std::string_view value = config::setting_view(setting.variable);
    config::Settings parsed;
    if (setting.path == nullptr || value.empty() || !setting.parse(value, parsed)) continue;
    if (const std::string& path = parsed.*setting.path; !path.empty()) {
      set_variable(setting.variable, std::filesystem::absolute(path));
    }
  }
}

bool settings_are_usable() {
  const config::Loaded loaded = config::load();
  if (loaded.settings.log <= config::LogLevel::kWarn) {
    for (const std::string& warning : loaded.warnings) report_warning(warning);
  }
  for (const std::string& error : loaded.errors) report_error(error);
  return loaded.errors.empty();
}

// Marked here as well as by the library, which a statically linked launcher does not load.
void export_job(const RunRequest& request) {
  const auto is_limit = [](const SettingOption& option) { return option.setting->is_limit(); };
  if (std::any_of(request.options.begin(), request.options.end(), is_limit)) {
    unsetenv(config::kJobVariable);  // NOLINT(concurrency-mt-unsafe): the command has one thread.
  }
  config::mark_job();
}

void export_preload() {
  const LoaderVariables variables = with_preloaded(find_library(), own_loader_variables());
  set_variable("LD_PRELOAD", variables.preload);
  if (!variables.library_path.empty()) set_variable("LD_LIBRARY_PATH", variables.library_path);
  // The library's __asan_default_options does not reach a program that has its own, as CUDA programs often
  // do.
  const std::string_view options = config::environment_view("ASAN_OPTIONS");
  if (options.find("verify_asan_link_order") == std::string_view::npos)
    set_variable("ASAN_OPTIONS", "verify_asan_link_order=0:" + std::string(options));
}

// No process stays behind, so signals, the terminal and the exit status are the program's own.
[[noreturn]] void become(std::vector<std::string>& program) {
  std::vector<char*> arguments;
  arguments.reserve(program.size() + 1);
  for (std::string& argument : program) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  execvp(arguments[0], arguments.data());
  const int error = errno;
  throw Failure("cannot run " + config::in_quotes(program[0]) + ": " + std::generic_category().message(error),
                error == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace

int run(RunRequest request) {
  for (const SettingOption& option : request.options) {
    option.check();
    set_variable(option.setting->variable, option.value);
  }
  make_paths_absolute();
  if (!settings_are_usable()) return kOwnFailure;
  export_job(request);
  export_preload();
  become(request.program);
}

}  // namespace hbmshim::command

#include "tools/hbmshim/cdi.h"

#include <sys/stat.h>

#include <filesystem>
#include <system_error>

#include "shim/config/printable.h"
#include "tools/hbmshim/cdi_files.h"
#include "tools/hbmshim/cdi_meeting_place.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/library.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/output_file.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

namespace fs = std::filesystem;

fs::path absolute_folder(const std::string& folder) {
  if (folder.empty()) throw Failure("--cdi-dir: the name of the folder is empty");
  return fs::absolute(folder);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw Failure("cannot make the folder " + config::printable(folder.native()) + ": " + error.message());
}

void replace_file(const std::string& path, const std::string& text) {
  OutputFile file(path);
  file.write(text);
  file.finish();
}

// The loader passes over a preload that it cannot read.
void warn_if_private(const std::string& file) {
  if ((fs::status(file).permissions() & fs::perms::others_read) != fs::perms::none) return;
  report_warning("not all users can read " + config::printable(file) +
                 ", and the others in a container would not get the limit; chmod o+r mends that");
}

}  // namespace

std::vector<const config::SettingSpec*> device_settings() {
  std::vector<const config::SettingSpec*> settings;
  for (const config::SettingSpec& setting : config::all_settings()) {
    if (setting.path != &config::Settings::runtime_dir && setting.path != &config::Settings::config_file)
      settings.push_back(&setting);
  }
  return settings;
}

int cdi(const CdiRequest& request) {
  check_device_name(request.device);
  const std::string settings = device_config(request.device, request.options);
  const fs::path folder = absolute_folder(request.folder);
  const std::string stem = folder / ("hbmshim-" + request.device);
  const DeviceSources sources{.library = find_library(),
                              .command = fs::read_symlink("/proc/self/exe"),
                              .preload = stem + ".preload",
                              .config = stem + ".conf",
                              .meeting_place = find_meeting_place(load_settings(request.runtime_dir))};
  const std::string spec = device_spec(request.device, sources);

  umask(S_IWGRP | S_IWOTH);  // every user of a container reads these files
  make_folder(folder);
  prepare_meeting_place(sources.meeting_place);
  replace_file(sources.preload, device_preload());
  replace_file(sources.config, settings);
  replace_file(stem + ".json", spec);  // last, so that an engine never finds a device without its files
  for (const std::string& file : {sources.library, sources.preload, sources.config}) warn_if_private(file);
  write_output("Wrote " + config::printable(stem) + ".json. Start a container with --device " +
               std::string(kDeviceKind) + "=" + request.device + "\n");
  return 0;
}

}  // namespace hbmshim::command

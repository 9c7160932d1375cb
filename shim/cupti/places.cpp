#include "shim/cupti/places.h"

#include <glob.h>

#include <algorithm>
#include <array>

#include <string_view>

#include "shim/base/loaded_objects.h"
#include "shim/config/surroundings.h"
#include "shim/config/text.h"

namespace hbmshim::cupti {
namespace {

using Paths = std::vector<std::string>;

struct Release {
  int driver_version;
  const char* file;
};
constexpr std::array<Release, 3> kReleases = {
    {{13000, "libcupti.so.13"}, {12000, "libcupti.so.12"}, {11000, "libcupti.so.11.8"}}};

// A pattern that matches only `path`.
std::string literal(std::string_view path) {
  std::string pattern;
  for (const char letter : path) {
    if (std::string_view("*?[]{}\\,").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

// Adds a pattern for `rest` under each folder that the variable lists.
void add_under(const char* variable, std::string_view rest, Paths& patterns) {
  for (const std::string_view folder : config::split_at(':', config::environment_view(variable))) {
    if (folder.starts_with('/')) patterns.push_back(literal(folder).append(rest));
  }
}

constexpr std::string_view kInWheels = "/nvidia/{cu13,cuda_cupti}/lib";
constexpr std::string_view kInToolkit = "/{lib64,lib,extras/CUPTI/lib64,targets/*/lib}";

Paths wheels_in_use() {
  Paths patterns;
  for (const std::string& object : loaded_objects()) {
    for (const std::string_view packages : {"/site-packages/", "/dist-packages/"}) {
      const std::size_t at = object.find(packages);
      if (at == std::string::npos) continue;
      std::string pattern = literal(object.substr(0, at + packages.size() - 1)).append(kInWheels);
      if (std::find(patterns.begin(), patterns.end(), pattern) == patterns.end())
        patterns.push_back(std::move(pattern));
    }
  }
  return patterns;
}

Paths installations() {
  Paths patterns;
  for (const char* toolkit : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"})
    add_under(toolkit, kInToolkit, patterns);
  const std::string in_python = "/lib/python3*/{site,dist}-packages" + std::string(kInWheels);
  add_under("PYTHONPATH", kInWheels, patterns);
  for (const char* prefix : {"VIRTUAL_ENV", "CONDA_PREFIX"}) add_under(prefix, in_python, patterns);
  patterns.push_back("/usr/local/cuda{,-*}" + std::string(kInToolkit));
  add_under("HOME", "/.local" + in_python, patterns);
  patterns.push_back("/usr{/local,}" + in_python);
  return patterns;
}

void add_matches(const std::string& pattern, Paths& files) {
  glob_t matches{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only tilde expansion is not
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &matches) == 0)
    files.insert(files.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
}

}  // namespace

Paths loaded_objects() {
  Paths paths;
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& object) {
    paths.emplace_back(object.dlpi_name);
    return true;
  });
  return paths;
}

Paths loaded_copies() {
  Paths paths = loaded_objects();
  std::erase_if(paths, [](const std::string& path) {
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    return !name.starts_with("libcupti.so") && !name.starts_with("libcupti-");  // as auditwheel renames it
  });
  return paths;
}

Paths places(int driver_version) {
  Paths names;
  for (const Release& release : kReleases) {
    if (driver_version == 0 || driver_version >= release.driver_version) names.emplace_back(release.file);
  }
  Paths files;
  const auto search = [&](const Paths& folders) {
    for (const std::string& folder : folders) {
      for (const std::string& name : names) add_matches(std::string(folder).append("/").append(name), files);
    }
  };
  search(wheels_in_use());
  files.insert(files.end(), names.begin(), names.end());
  search(installations());
  return files;
}

}  // namespace hbmshim::cupti

#include "tracer/read/symbolizer.h"

#include <filesystem>

#include "shim/config/printable.h"
#include "tracer/read/debug_info.h"
#include "tracer/read/function_names.h"
#include "tracer/read/roles.h"

namespace hbmshim::analysis {
namespace {

constexpr std::size_t kMostBinaryWarnings = 10;

std::string in_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char byte : bytes) text += {kDigits[byte >> 4 & 0xF], kDigits[byte & 0xF]};
  return text;
}

std::vector<std::string> places_of_binary(const trace::Module& module,
                                          const std::vector<std::string>& folders) {
  std::vector<std::string> paths = {module.path};
  for (const std::string& folder : folders) {
    paths.push_back(folder + "/" + std::string(base_name(module.path)));
    paths.push_back(folder + "/" + module.path);
  }
  return paths;
}

// Where gdb would look.
std::vector<std::string> places_of_debug_file(const trace::Module& module, std::string link,
                                              const std::vector<std::string>& folders) {
  if (module.build_id.empty()) return {};
  if (link.empty()) link = std::string(base_name(module.path)) + ".debug";
  const std::string id = in_hex(module.build_id);
  const std::filesystem::path beside = std::filesystem::path(module.path).parent_path();
  std::vector<std::string> paths = {beside / link, beside / ".debug" / link};
  for (const std::filesystem::path folder : folders) {
    paths.push_back(folder / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
    paths.push_back(folder / link);
    paths.push_back(folder / beside.relative_path() / link);
    paths.push_back(folder / base_name(module.path));  // a copy from before it was stripped
  }
  return paths;
}

std::unique_ptr<ElfFile> open_build(const std::string& path, const trace::Module& module) {
  std::unique_ptr<ElfFile> file = ElfFile::open(path);
  return file && file->is_build_of(module) ? std::move(file) : nullptr;
}

}  // namespace

struct Symbolizer::Binary {
  trace::Module module;
  bool loaded = false;
  std::unique_ptr<ElfFile> file;
  std::unique_ptr<ElfFile> debug_file;
  std::unique_ptr<DebugInfo> debug_info;
  std::map<std::uint64_t, std::string> remembered;

  [[nodiscard]] const char* symbol_at(std::uint64_t address) const {
    const char* name = debug_file ? debug_file->function_at(address) : nullptr;
    if (name == nullptr && file) name = file->function_at(address);
    const auto recorded = remembered.find(address);
    return name == nullptr && recorded != remembered.end() ? recorded->second.c_str() : name;
  }
};

Symbolizer::Symbolizer(std::vector<std::string> folders, std::vector<std::string>& warnings)
    : folders_(std::move(folders)), warnings_(warnings) {
  folders_.emplace_back("/usr/lib/debug");
}

Symbolizer::~Symbolizer() = default;

Symbolizer::BinaryId Symbolizer::identify(const trace::Module& module) {
  const std::string build = module.build_id.empty() ? std::to_string(module.file_bytes) + "@" +
                                                          std::to_string(module.modified_unix_ns)
                                                    : in_hex(module.build_id);
  const auto [place, added] = ids_.emplace(build + " " + module.path, binaries_.size());
  if (added) binaries_.push_back({.module = module});
  return place->second;
}

void Symbolizer::remember(BinaryId binary, std::uint64_t return_address, const std::string& symbol) {
  binaries_[binary].remembered.emplace(return_address - 1, symbol);
}

void Symbolizer::warn(const std::string& warning) {
  if (++warned_ <= kMostBinaryWarnings) warnings_.push_back(warning);
  if (warned_ == kMostBinaryWarnings + 1) warnings_.emplace_back("further binaries are missing or rebuilt");
}

void Symbolizer::load(Binary& binary) {
  const trace::Module& module = binary.module;
  binary.loaded = true;
  if (module.path.empty()) return;
  // Frames that are folded away are not worth a warning, or the time that their debug information takes.
  const bool shown = role_of_module(module.path) != Role::kPlumbing;
  if (!has_libdw()) {
    if (shown && warned_ == 0) {
      warn("libdw.so.1 (Debian's libdw1) cannot be loaded, so native frames show as module and offset");
    }
    return;
  }

  for (const std::string& path : places_of_binary(module, folders_)) {
    if ((binary.file = open_build(path, module))) break;
  }
  if (!shown) return;
  if (binary.file && (binary.debug_info = DebugInfo::open(*binary.file))) return;
  const std::string link = binary.file ? binary.file->debug_link() : "";
  for (const std::string& path : places_of_debug_file(module, link, folders_)) {
    std::unique_ptr<ElfFile> file = open_build(path, module);
    if (!file) continue;
    binary.debug_info = DebugInfo::open(*file);
    if (binary.debug_info || !binary.debug_file) binary.debug_file = std::move(file);
    if (binary.debug_info) break;
  }
  if (binary.file || binary.debug_file) return;
  warn(config::printable(module.path) +
       (ElfFile::open(module.path) ? " is not the build that was traced" : " is missing or unreadable") +
       ", so its frames show as module and offset; --symbols names a folder with the right file");
}

std::vector<Frame> Symbolizer::frames_at(BinaryId id, std::uint64_t return_address) {
  Binary& binary = binaries_[id];
  if (!binary.loaded) load(binary);

  // What follows a call may belong to the next line, or to the next function.
  const std::uint64_t call = return_address - 1;
  std::vector<SourcePlace> places;
  if (binary.debug_info) places = binary.debug_info->places_at(call);
  if (places.empty()) places.emplace_back();
  // For a function with internal linkage DWARF has only the bare name, and the symbol has its scope too.
  if (std::string& outermost = places.back().function; !outermost.starts_with("_Z")) {
    const char* symbol = binary.symbol_at(call);
    if (symbol != nullptr && (outermost.empty() || std::string_view(symbol).starts_with("_Z"))) {
      outermost = symbol;
    }
  }

  std::vector<Frame> frames;
  frames.reserve(places.size());
  for (const SourcePlace& place : places) {
    frames.push_back({.inlined = &place != &places.back(),
                      .function = config::printable(demangled(place.function)),
                      .file = config::printable(place.file),
                      .line = place.line,
                      .module = config::printable(binary.module.path),
                      .offset = return_address});
  }
  return frames;
}

}  // namespace hbmshim::analysis

#include "tests/sim/settings.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "tests/sim/error.h"

namespace cudasim {
namespace {

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::vector<std::string> split(const std::string& list) {
  std::vector<std::string> items;
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    items.push_back(list.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

size_t parse_number(const std::string& text) {
  char* end = nullptr;
  const size_t number = std::strtoull(text.c_str(), &end, 10);
  if (end == text.c_str()) die("not a number", text.c_str());
  const std::string unit = end;
  if (unit.empty()) return number;
  if (unit == "M") return number << 20;
  if (unit == "G") return number << 30;
  die("the unit must be M or G", text.c_str());
}

size_t number(const char* name, const char* fallback) { return parse_number(variable(name, fallback)); }

Settings read_settings() {
  Settings read{.state_file = variable("CUDASIM_STATE", ""),
                .context_bytes = number("CUDASIM_CONTEXT_BYTES", "64M"),
                .reserved_bytes = number("CUDASIM_RESERVED_BYTES", "0"),
                .query_progress = number("CUDASIM_QUERY_PROGRESS", "8"),
                .nvml_pid_offset = number("CUDASIM_NVML_PID_OFFSET", "0"),
                .nvml_unlisted = number("CUDASIM_NVML_UNLISTED", "0"),
                .nvml_figures = number("CUDASIM_NVML_NO_FIGURES", "0") == 0,
                .vmm = number("CUDASIM_NO_VMM", "0") == 0,
                .host_vmm = number("CUDASIM_NO_HOST_VMM", "0") == 0,
                .numa = number("CUDASIM_NO_NUMA", "0") == 0,
                .peers = number("CUDASIM_NO_PEER", "0") == 0,
                .links_lie = number("CUDASIM_LYING_LINKS", "0") != 0,
                .rdma = number("CUDASIM_NO_RDMA", "0") == 0,
                .mps = number("CUDASIM_MPS", "0") != 0,
                .exit_waits = number("CUDASIM_EXIT_WAITS", "0") != 0};
  for (const auto& size : split(variable("CUDASIM_DEVICES", "16G"))) {
    read.card_bytes.push_back(parse_number(size));
  }
  for (const auto& pair : split(variable("CUDASIM_ATTRIBUTES", ""))) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) die("not NUMBER=VALUE", pair.c_str());
    read.attributes[parse_number(pair.substr(0, equals))] = parse_number(pair.substr(equals + 1));
  }
  if (read.card_bytes.size() > kMaxCards) die("too many cards", "CUDASIM_DEVICES");
  return read;
}

// By index or by the start of its UUID; -1 if there is none.
int find_card(const std::string& name, int count) {
  for (int card = 0; card < count; ++card) {
    if (name == std::to_string(card)) return card;
    if (name.size() > 4 && card_uuid_text(card).starts_with(name)) return card;
  }
  return -1;
}

}  // namespace

void die(const char* what, const char* detail) {
  std::fprintf(stderr, "cudasim: %s: %s\n", what, detail);
  std::abort();
}

const Settings& settings() {
  static const auto* const kSettings = new Settings(read_settings());
  return *kSettings;
}

int driver_version() {
  static const auto kVersion = static_cast<int>(number("CUDASIM_DRIVER_VERSION", "13000"));
  return kVersion;
}

std::vector<int> visible_cards() {
  const auto count = static_cast<int>(settings().card_bytes.size());
  std::vector<int> cards;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int card = 0; card < count; ++card) cards.push_back(card);
    return cards;
  }
  for (const auto& name : split(list)) {
    const int card = find_card(name, count);
    if (card < 0) break;  // The driver ignores everything from the first invalid entry on.
    require(std::find(cards.begin(), cards.end(), card) == cards.end(), CUDA_ERROR_INVALID_DEVICE);
    cards.push_back(card);
  }
  return cards;
}

CUuuid card_uuid(int card) {
  const auto index = static_cast<char>(card);
  return {{'\x51', '\xd0', 0, index, 0, 0, '\x40', 0, '\x80', 0, 0, 0, 0, 0, 0, index}};
}

std::string card_uuid_text(int card) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "GPU-51d000%02x-0000-4000-8000-%012x", card, card);
  return text.data();
}

}  // namespace cudasim

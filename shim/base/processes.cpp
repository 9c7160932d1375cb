#include "shim/base/processes.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "shim/base/descriptor.h"

namespace hbmshim {
namespace {

std::string start_of(std::int64_t pid, const char* file, std::size_t most) {
  const std::string path = "/proc/" + (pid == getpid() ? "self" : std::to_string(pid)) + "/" + file;
  const Descriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(most, '\0');
  text.resize(opened ? std::max<ssize_t>(read(opened.get(), text.data(), most), 0) : 0);
  return text;
}

}  // namespace

std::uint64_t pid_namespace() {
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool sees_all_processes() {
  constexpr std::uint64_t kFirstPidNamespace = 0xeffffffc;  // the kernel's PROC_PID_INIT_INO
  return pid_namespace() == kFirstPidNamespace;
}

std::string command_of(std::int64_t pid, std::size_t most) {
  std::string command = start_of(pid, "cmdline", most);
  command.erase(command.find_last_not_of('\0') + 1);
  std::ranges::replace(command, '\0', ' ');
  return command;
}

std::optional<uid_t> user_of(std::int64_t pid) {
  const std::string status = start_of(pid, "status", 1024);
  const std::size_t line = status.find("\nUid:");
  if (line == std::string::npos) return std::nullopt;
  char* after_real = nullptr;
  (void)std::strtoul(&status[line + sizeof "\nUid:" - 1], &after_real, 10);
  return std::strtoul(after_real, nullptr, 10);
}

bool is_stopped(std::int64_t pid) {
  const std::string line = start_of(pid, "stat", 128);
  const std::size_t state = line.rfind(") ");
  return state != std::string::npos && (line[state + 2] == 'T' || line[state + 2] == 't');
}

}  // namespace hbmshim

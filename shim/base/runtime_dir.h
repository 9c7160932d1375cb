// The folders behind HBMSHIM_RUNTIME_DIR: where a user's ledgers lie, and where all users meet.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/base/descriptor.h"

namespace hbmshim {

// Whose ledgers are meant. A user has a folder that is closed to others. Where anybody could have taken its
// name first, and has, a number is added to the name.
struct Home {
  Home(std::string setting = "") : runtime_dir(std::move(setting)) {}  // NOLINT(google-explicit-constructor)

  std::string runtime_dir;  // the setting; empty for the default
  uid_t user = geteuid();
  bool is_shared = false;  // the ledgers are those of all users of a container, in a folder open to them
};

// Those that exist. It creates nothing, and sets `why_not` only for a chosen folder that cannot be opened.
std::vector<Descriptor> find_runtime_dirs(const Home& home, std::string& why_not);

// Opens or creates each possible folder in turn, until `use` returns true. `why_not` says why the first one
// that could not be had could not.
bool try_runtime_dirs(const Home& home, std::string& why_not, FunctionRef<bool(Descriptor)> use);

// The path of the folder that a cleaner of the runtime folder would remove, at most.
std::string outermost_runtime_dir(const Home& home);

// Makes a removed folder again as it was, so that those who could use it still can.
class LastingFolder {
 public:
  // Makes it now, if it is missing, for this user alone or for all.
  LastingFolder(std::string path, bool for_all);

  // Returns 0 or an errno.
  int restore() const;

 private:
  std::string path_;
  mode_t mode_;
};

// Those who have a folder under this setting.
std::vector<uid_t> users_of(const std::string& runtime_dir);

// The path of the folder in which the processes of all users ask each other for memory.
std::string meeting_place(const std::string& runtime_dir);

}  // namespace hbmshim

#include "shim/ledger/muster.h"

namespace hbmshim::ledger {
namespace {

using meeting::Mark;

std::string trimmed_path(const std::string& path) { return path.substr(0, path.find_last_not_of('/') + 1); }

std::string parent_of(const std::string& path) { return path.substr(0, trimmed_path(path).rfind('/') + 1); }

}  // namespace

Muster::Muster(const Home& home, const std::string& name) : roster_(parent_of(outermost_runtime_dir(home))) {
  const std::string folder = outermost_runtime_dir(home);
  // Two mount namespaces can have different folders under one name.
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) stat(roster_.path().c_str(), &status);
  const std::string last_part = trimmed_path(folder).substr(parent_of(folder).size());
  group_ = meeting::topic_of(
      Hash().add(last_part).add(status.st_dev).add(name).add(home.is_shared ? ~uid_t{0} : home.user));
  roster_.attach();
}

meeting::Topic Muster::topic_of(const LedgerFile& file) const {
  struct stat status {};
  fstat(file.descriptor(), &status);
  return meeting::topic_of(Hash().add(group_).add(status.st_dev).add(status.st_ino));
}

void Muster::mark(const LedgerFile& file) {
  if (marked_) roster_.set({Mark::kPresent, *marked_, id_}, false);
  marked_ = topic_of(file);
  roster_.set({Mark::kPresent, *marked_, id_}, true);
  roster_.set({Mark::kPresent, group_, id_}, true);
}

std::size_t Muster::call_strays(const LedgerFile& file) const {
  const meeting::Topic here = topic_of(file);
  std::vector<meeting::Id> strays = roster_.list(Mark::kPresent, group_).ids;
  std::erase_if(strays, [&](meeting::Id member) { return roster_.has({Mark::kPresent, here, member}); });
  for (const meeting::Id stray : strays) meeting::ring(stray);
  return strays.size();
}

}  // namespace hbmshim::ledger

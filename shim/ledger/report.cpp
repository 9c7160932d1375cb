#include "shim/ledger/report.h"

#include <algorithm>

#include "shim/base/runtime_dir.h"
#include "shim/config/printable.h"
#include "shim/ledger/file_names.h"
#include "shim/ledger/folder.h"
#include "shim/ledger/snapshot.h"

namespace hbmshim::ledger {
namespace {

struct Visit {
  Descriptor file;
  Snapshot snapshot;
};

std::optional<Folder> find_folder(const std::string& runtime_dir, std::string& why_not) {
  std::string cause;
  if (Descriptor folder = find_runtime_dir(runtime_dir, cause)) return Folder(std::move(folder));
  if (!cause.empty()) why_not = "the runtime folder cannot be used: " + cause;
  return std::nullopt;
}

// Takes no lock, so a visitor is in nobody's way.
std::optional<Visit> visit_group(const Folder& folder, const std::string& group, std::string& why_not) {
  if (group.size() > kMaxGroupBytes) return std::nullopt;
  const std::string name = ledger_name(group);
  std::string cause;
  Descriptor opened = folder.open(name, cause);
  if (const LedgerFile file(opened.get()); opened && file.in_use()) {
    std::optional<Snapshot> snapshot = Snapshot::read(file, 0, cause);
    if (snapshot && !snapshot->members.empty()) return Visit{std::move(opened), std::move(*snapshot)};
  }
  if (!cause.empty()) why_not = folder.describe(name) + " " + cause;
  return std::nullopt;
}

}  // namespace

std::optional<GroupReport> read_group(const std::string& runtime_dir, const std::string& group,
                                      std::string& why_not) {
  const std::optional<Folder> folder = find_folder(runtime_dir, why_not);
  const std::optional<Visit> visit = folder ? visit_group(*folder, group, why_not) : std::nullopt;
  if (!visit) return std::nullopt;
  return visit->snapshot.report(group);
}

Survey read_all_groups(const std::string& runtime_dir) {
  Survey survey;
  std::string why_not;
  const std::optional<Folder> folder = find_folder(runtime_dir, why_not);
  if (!folder) {
    if (!why_not.empty()) survey.problems.push_back(why_not);
    return survey;
  }
  std::vector<std::string> groups;
  for (const std::string& name : folder->names()) {
    if (std::optional<std::string> group = group_of(name)) groups.push_back(std::move(*group));
  }
  std::sort(groups.begin(), groups.end());
  for (const std::string& group : groups) {
    std::string problem;
    if (const std::optional<Visit> visit = visit_group(*folder, group, problem)) {
      survey.groups.push_back(visit->snapshot.report(group));
    }
    if (!problem.empty()) survey.problems.push_back(problem);
  }
  return survey;
}

void sweep(const std::string& runtime_dir) {
  std::string ignored;
  if (const std::optional<Folder> folder = find_folder(runtime_dir, ignored)) folder->sweep();
}

bool set_limit(const std::string& runtime_dir, const std::string& group, const std::string& uuid,
               std::uint64_t limit, std::string& why_not) {
  why_not = "group " + config::in_quotes(group) + " has no process on card " + config::printable(uuid);
  const std::optional<Folder> folder = find_folder(runtime_dir, why_not);
  // A change that loses to another at the same moment goes after it.
  while (const std::optional<Visit> visit = folder ? visit_group(*folder, group, why_not) : std::nullopt) {
    const CardLog& log = visit->snapshot.log;
    const std::optional<std::size_t> index = log.index_of(uuid);
    if (!index) break;
    CardEntry entry = log.cards()[*index];
    if (entry.limit == limit && entry.author == 0) {
      why_not.clear();
      return true;
    }
    entry.limit = limit;
    entry.author = 0;
    if (std::string cause; !log.propose(LedgerFile(visit->file.get()), entry, cause)) {
      why_not = folder->describe(ledger_name(group)) + " " + cause;
      break;
    }
  }
  return false;
}

}  // namespace hbmshim::ledger

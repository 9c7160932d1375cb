#include "shim/ledger/report.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "shim/config/printable.h"
#include "shim/ledger/file_names.h"
#include "shim/ledger/folder.h"
#include "shim/ledger/snapshot.h"

namespace hbmshim::ledger {
namespace {

struct Visit {
  Descriptor file;
  Snapshot snapshot;
  std::string description;
  struct stat status {};

  GroupReport report(const std::string& group, const Home& home) const {
    GroupReport found = snapshot.report(group);
    found.home = home;
    found.home.user = status.st_uid;
    return found;
  }
};

std::vector<Folder> find_folders(const Home& home, std::string& why_not) {
  std::string cause;
  std::vector<Folder> folders = Folder::find(home, cause);
  if (!cause.empty()) why_not = "the runtime folder cannot be used: " + cause;
  return folders;
}

// Takes no lock, so a visitor is in nobody's way.
std::optional<Visit> visit_in(const Folder& folder, const std::string& group, std::string& why_not) {
  if (group.size() > kMaxGroupBytes) return std::nullopt;
  const std::string name = ledger_name(group);
  std::string cause;
  Descriptor opened = folder.open(name, cause);
  if (const LedgerFile file(opened.get()); opened && file.in_use()) {
    std::optional<Snapshot> snapshot = Snapshot::read(file, 0, cause);
    if (snapshot && !snapshot->members.empty()) {
      Visit visit{std::move(opened), std::move(*snapshot), folder.describe(name)};
      fstat(visit.file.get(), &visit.status);
      return visit;
    }
  }
  if (!cause.empty()) why_not = folder.describe(name) + " " + cause;
  return std::nullopt;
}

std::optional<Visit> visit_group(const Home& home, const std::string& group, std::string& why_not) {
  for (const Folder& folder : find_folders(home, why_not)) {
    if (std::optional<Visit> visit = visit_in(folder, group, why_not)) return visit;
  }
  return std::nullopt;
}

// The shared one comes first, as it is the only one that accepts a shared ledger of another user's.
std::vector<Home> homes_in_sight(const std::string& runtime_dir) {
  std::vector<Home> homes(2, Home(runtime_dir));
  homes.front().is_shared = true;
  // Where each user has a folder, containers have only the meeting place in common with the machine.
  if (const std::string place = meeting_place(runtime_dir); !runtime_dir.empty() && place != runtime_dir)
    homes.emplace_back(place).is_shared = true;
  for (const uid_t user : geteuid() == 0 ? users_of(runtime_dir) : std::vector<uid_t>()) {
    if (user != 0) homes.emplace_back(runtime_dir).user = user;
  }
  return homes;
}

}  // namespace

Home home_of(const config::Settings& settings) {
  Home home(settings.runtime_dir);
  home.is_shared = settings.group_is_shared;
  return home;
}

std::optional<GroupReport> read_group(const Home& home, const std::string& group, std::string& why_not) {
  const std::optional<Visit> visit = visit_group(home, group, why_not);
  if (!visit) return std::nullopt;
  why_not.clear();
  return visit->report(group, home);
}

Survey read_all_groups(const std::string& runtime_dir) {
  Survey survey;
  std::set<std::string> seen;  // a folder can be in two homes
  for (const Home& home : homes_in_sight(runtime_dir)) {
    std::string why_not;
    for (const Folder& folder : find_folders(home, why_not)) {
      for (const std::string& name : folder.names()) {
        const std::optional<std::string> group = group_of(name);
        // Anybody can put files into a shared folder, and only those that are in use are worth a word.
        if (!group || (home.is_shared && !folder.has_live(name))) continue;
        if (!seen.insert(folder.describe(name)).second) continue;
        std::string problem;
        if (const auto visit = visit_in(folder, *group, problem))
          survey.groups.push_back(visit->report(*group, home));
        if (!problem.empty()) survey.problems.push_back(problem);
      }
    }
    if (!why_not.empty() && seen.insert(why_not).second) survey.problems.push_back(why_not);
  }
  std::ranges::sort(survey.groups, {},
                    [](const GroupReport& group) { return std::tie(group.name, group.home.user); });
  std::ranges::sort(survey.problems);
  return survey;
}

void sweep(const std::string& runtime_dir) {
  std::string ignored;
  for (const Folder& folder : Folder::find(runtime_dir, ignored)) folder.sweep();
}

bool set_limit(const Home& home, const std::string& group, const std::string& uuid, std::uint64_t limit,
               std::string& why_not) {
  why_not = "group " + config::in_quotes(group) + " has no process on card " + config::printable(uuid);
  // A change that loses to another at the same moment goes after it.
  while (const std::optional<Visit> visit = visit_group(home, group, why_not)) {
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
      why_not = visit->description + " " + cause;
      break;
    }
  }
  return false;
}

}  // namespace hbmshim::ledger

// `hbmshim status`, as a table and as JSON.
#include <algorithm>
#include <fstream>
#include <sstream>

#include "tests/command/monitoring_test.h"
#include "tools/hbmshim/metrics_text.h"
#include "tools/hbmshim/quantities.h"
#include "tools/hbmshim/status_json.h"
#include "tools/hbmshim/status_table.h"

namespace hbmshim::test {
namespace {

using Status = MonitoringTest;

std::string without_layout(std::string json) {
  std::erase_if(json, [](char byte) { return byte == ' ' || byte == '\n'; });
  return json;
}

TEST_F(Status, SaysWhenThereIsNothingAndCreatesNothing) {
  EXPECT_EQ(monitor({"status"}),
            printed(geteuid() == 0 ? "No group is running." : "No group of yours is running."));
  EXPECT_EQ(without_layout(monitor({"status", "--json"}).output),
            R"({"version":1,"groups":[],"problems":[],"cards":[]})");
  EXPECT_FALSE(std::filesystem::exists(runtime_dir_));
}

TEST_F(Status, ShowsEachProcessAndTheTotals) {
  add_member("train");
  add_member("train");
  const std::string table = monitor({"status"}).output;
  EXPECT_TRUE(
      has(table,
          "Group train (sizes in MiB)\nDevice 0: 2048 MiB of 4096 MiB (" + std::string(kFirstUuid) +
              ")\n    PID CHARGE   LIVE   IDLE  HOLES OVERHEAD MANAGED   PEAK REFUSALS SPILLED  COMMAND\n"));
  EXPECT_TRUE(has(table, pid_ + "   1024    500    128     12      384      20    900        3      64  "));
  EXPECT_TRUE(has(table,
                  "  total   2048   1000    256     24      768      40      -        6     128\n"
                  "Device 1: 0 MiB, no limit"));
}

TEST_F(Status, JsonKeepsItsKeys) {
  add_member("train");
  const std::string json = without_layout(monitor({"status", "--json"}).output);
  const std::string sums = R"("charge_bytes":1073741824,"live_bytes":524288000,"idle_bytes":134217728,)"
                           R"("holes_bytes":12582912,"overhead_bytes":402653184,"managed_bytes":20971520,)";
  EXPECT_TRUE(has(json, R"({"version":1,"groups":[{"name":"train","devices":[{"uuid":")" +
                            std::string(kFirstUuid) +
                            R"(","ordinal":0,"capacity_bytes":17179869184,"limit_bytes":4294967296,)" + sums +
                            R"("refusals":3,"spilled_bytes":67108864,"processes":[{"pid":)" + pid_ +
                            R"(,"slot":0,"command":")"));
  EXPECT_TRUE(has(
      json,
      sums + R"("peak_bytes":943718400,"refusals":3,"spilled_bytes":67108864,)" +
          R"("migrated_in_bytes":null,"migrated_out_bytes":null,"page_faults":null,"dropped_records":null}]})"));
  EXPECT_TRUE(has(json, R"("limit_bytes":null)"));
}

TEST_F(Status, ShowsMigrationsOnlyWhileTheyAreCounted) {
  ledger::Ledger& member = add_member("train");
  EXPECT_FALSE(has(monitor({"status"}).output, "MIGRATED_IN"));

  member.publish_paging(0, ledger::Paging{64 * kMiB, 32 * kMiB, 900, 7});
  EXPECT_TRUE(
      has(monitor({"status"}).output, pid_ + "           64           32          900            7\n"));
  EXPECT_TRUE(has(without_layout(monitor({"status", "--json"}).output),
                  R"("migrated_in_bytes":67108864,"migrated_out_bytes":33554432,"page_faults":900,)"
                  R"("dropped_records":7})"));
  const std::string metrics = monitor({"metrics"}).output;
  EXPECT_TRUE(has(metrics, "hbmshim_process_page_faults_total{"));
  EXPECT_TRUE(has(metrics, "} 900\n"));

  member.publish_paging(0, std::nullopt);
  EXPECT_TRUE(
      has(monitor({"status"}).output, pid_ + "  unavailable  unavailable  unavailable  unavailable\n"));
  EXPECT_FALSE(has(monitor({"metrics"}).output, "hbmshim_process_page_faults_total{"));
}

TEST_F(Status, JsonHasTheSplitsWhereTheyAreKnown) {
  add_member("train").publish_splits(0, {5, 6, 7, 8});
  EXPECT_TRUE(has(without_layout(monitor({"status", "--json"}).output),
                  R"("splits":5,"split_moved_bytes":6,"split_freed_bytes":7,"pause_ns":8,)"));

  const ledger::Survey unknown = {.groups = {{.cards = {{.members = {{.pid = 1}}}}}}};
  EXPECT_TRUE(has(command::status_json({.survey = unknown}), R"("splits": null)"));
  EXPECT_FALSE(has(command::metrics_text({.survey = unknown}), "hbmshim_process_splits_total{"));
}

TEST_F(Status, TakesOneGroupWhateverItsName) {
  const Strings names = {"train", "top", "[a,b]", "++", "-x"};
  for (const std::string& name : names) add_member(name);
  for (const std::string& name : names) {
    const std::string table = monitor({"status", "--", name}).output;
    EXPECT_TRUE(table.starts_with("Group " + name + " (") && table.rfind("Group ") == 0) << table;
  }
  EXPECT_EQ(monitor({"status", "serve"}),
            refused("no group 'serve' is running; hbmshim status lists those that are"));
}

TEST_F(Status, FindsTheFolderAsAJobWould) {
  add_member("train");
  EXPECT_TRUE(
      has(hbmshim({"status", "--runtime-dir", "run"}, {"HBMSHIM_RUNTIME_DIR=other"}).output, "train"));
  EXPECT_TRUE(has(hbmshim({"status"}, {"CUDA_DEVICE_MEMORY_LIMIT=4g",
                                       "CUDA_DEVICE_MEMORY_SHARED_CACHE=" + runtime_dir_ + "/x.cache"})
                      .output,
                  "train"));
}

TEST_F(Status, ReportsADamagedLedgerAndGoesOn) {
  const std::string problem = "the ledger '" + add_damaged_ledger() + "' is truncated";
  add_member("train");
  const Outcome all = monitor({"status"});
  EXPECT_EQ(all.status, 0);
  EXPECT_TRUE(has(all.output, "hbmshim: warning: " + problem + "\nGroup train"));
  EXPECT_TRUE(has(monitor({"status", "--json"}).output, '"' + problem + '"'));
  EXPECT_EQ(monitor({"status", "damaged"}), refused(problem));
}

TEST_F(Status, SweepsGroupsThatHaveEnded) {
  add_member("train");
  members_.clear();
  EXPECT_TRUE(has(monitor({"status"}).output, "No group"));
  EXPECT_TRUE(std::filesystem::is_empty(runtime_dir_));
}

TEST_F(Status, AHostileNameStaysPlainTextAndCanBeTypedAsShown) {
  add_member(kHostileName);
  const std::string shown = R"(a"b\x5cc\x0a\x1b[2J\xffé)";
  EXPECT_TRUE(has(monitor({"status", shown}).output, "Group " + shown + " ("));
  EXPECT_TRUE(has(monitor({"status", "--json", kHostileName}).output, R"("a\"b\\x5cc\\x0a\\x1b[2J\\xffé")"));
}

TEST_F(Status, AHostileCommandStaysPlainText) {
  const ledger::Survey survey = {.groups = {{.cards = {{.members = {{.command = kHostileName}}}}}}};
  EXPECT_TRUE(has(command::status_lines({.survey = survey}).at(3), R"(a"b\c\x0a\x1b[2J\xffé)"));
  const std::string quoted = R"("a\"b\\c\\x0a\\x1b[2J\\xffé")";
  EXPECT_TRUE(has(command::status_json({.survey = survey}), quoted));
  EXPECT_TRUE(has(command::metrics_text({.survey = survey}), "command=" + quoted + "} 1\n"));
}

TEST_F(Status, TheDocsNameEveryColumnKeyAndMetric) {
  std::stringstream page;
  page << std::ifstream(MONITORING_PAGE).rdbuf();
  const auto expect_row = [&](const auto& quantity) {
    EXPECT_TRUE(
        has(page.str(), "| `" + std::string(quantity.column) + "` | `" + std::string(quantity.key) + "` |"));
  };
  std::ranges::for_each(command::kQuantities, expect_row);
  std::ranges::for_each(command::kPagingQuantities, expect_row);
  for (const command::SplitQuantity& quantity : command::kSplitQuantities)
    EXPECT_TRUE(has(page.str(), "| `" + std::string(quantity.key) + "` |"));
  std::istringstream metrics(command::metrics_text({}));
  for (std::string word; metrics >> word;) {
    if (!word.starts_with("hbmshim_")) continue;
    EXPECT_TRUE(has(page.str(), '`' + word + '`'));
  }
}

}  // namespace
}  // namespace hbmshim::test

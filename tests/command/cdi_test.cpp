#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "shim/config/config_file.h"
#include "tests/command/command_test.h"

namespace hbmshim::test {
namespace {

// tests/clusters/test_containers.py gives the files to a real engine.
class Cdi : public CommandTest {
 protected:
  // In the scratch folder, unless the arguments name another.
  Outcome cdi(const Strings& arguments) const {
    Strings line = {"cdi"};
    for (const auto& [option, value] : {std::pair{"--cdi-dir", "cdi"}, {"--runtime-dir", "meeting"}}) {
      if (std::ranges::count(arguments, option) == 0) line.insert(line.end(), {option, value});
    }
    line.insert(line.end(), arguments.begin(), arguments.end());
    return hbmshim(line);
  }

  std::string path(const std::string& name) const { return std::string(folder_.path()) + "/" + name; }

  std::string text_of(const std::string& name) const {
    std::ifstream file(path(name));
    return {std::istreambuf_iterator<char>(file), {}};
  }

  config::Settings settings_of(const std::string& device) const {
    config::Loaded loaded;
    config::apply_config(text_of("cdi/hbmshim-" + device + ".conf"), "/etc/hbmshim.conf", loaded);
    EXPECT_EQ(loaded.errors, Strings{});
    return loaded.settings;
  }

  unsigned mode_of(const std::string& name) const {
    return static_cast<unsigned>(std::filesystem::status(path(name)).permissions());
  }

  static testing::AssertionResult has(const std::string& text, const std::string& part) {
    return testing::AssertionResult(text.find(part) != std::string::npos) << text;
  }
};

TEST_F(Cdi, WritesTheSettingsAndMountsTheInstallation) {
  const Outcome outcome = cdi({"--limit=1G", "small", "--limit", "2G", "--priority", "-5", "--zero",
                               "--move=0", "--trace", "/out", "--log-file", "stdout", "--swap", ""});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(has(outcome.output, "Wrote " + path("cdi/hbmshim-small.json") +
                                      ". Start a container with --device hbmshim/memory=small\n"));
  EXPECT_EQ(settings_of("small"), (config::Settings{.zero = true,
                                                    .move = false,
                                                    .limit = {{{.bytes = std::uint64_t{2} << 30}}},
                                                    .group = "small-%c",
                                                    .priority = -5,
                                                    .trace = "/out",
                                                    .logs_to_stdout = true,
                                                    .runtime_dir = "/run/hbmshim"}));
  for (const std::string& source : {library_, command_, path("meeting"), path("cdi/hbmshim-small.preload")})
    EXPECT_TRUE(has(text_of("cdi/hbmshim-small.json"), R"("hostPath": ")" + source + "\""));
}

TEST_F(Cdi, AsksForTheOldestVersionThatAllowsTheName) {
  for (const auto& [device, version] : {std::pair{"g20", "0.3.0"}, {"20G", "0.5.0"}}) {
    EXPECT_EQ(cdi({device}).status, 0);
    EXPECT_TRUE(has(text_of(std::string("cdi/hbmshim-") + device + ".json"),
                    std::string(R"("cdiVersion": ")") + version));
  }
}

TEST_F(Cdi, RefusesBadSettingsAsRunDoesAndWritesNothing) {
  for (const Strings& options : std::vector<Strings>{{"--limit", "lots"},
                                                     {"--limit", ""},
                                                     {"--limit="},
                                                     {"--zero=2"},
                                                     {"--priority", "high"},
                                                     {"--swap"}}) {
    Strings for_run = {"run"};
    Strings for_cdi = {"small"};
    for (Strings* line : {&for_run, &for_cdi}) line->insert(line->end(), options.begin(), options.end());
    for_run.insert(for_run.end(), {"--", "true"});
    const Outcome outcome = cdi(for_cdi);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_EQ(outcome, hbmshim(for_run));
  }
  EXPECT_EQ(cdi({"small", "--limt", "1G"}),
            refused("'--limt' is not an option of hbmshim cdi; the nearest is --limit"));
  EXPECT_FALSE(std::filesystem::exists(path("cdi")));
  EXPECT_FALSE(std::filesystem::exists(path("meeting")));
}

TEST_F(Cdi, RefusesWhatCannotHoldInAContainer) {
  EXPECT_EQ(cdi({"small", "--trace", "out"}),
            refused("--trace: 'out' is a path in the container, and has to start with /"));
  EXPECT_EQ(cdi({"small", "--config", "a.conf"}),
            refused("--config is not an option of hbmshim cdi; give the file's settings as options"));
  EXPECT_EQ(cdi({"small", "--group", "container"}),
            refused("--group: leave it out, and each container has a group of its own"));
  EXPECT_EQ(cdi({"small", "--trace", "/" + std::string(70'000, 'a')}),
            refused("the settings are too long for a config file"));
}

TEST_F(Cdi, RefusesNamesThatAnEngineOrALedgerWould) {
  for (const std::string& device :
       Strings{"", "../up", "a b", "a=b", "25%", "_a", "a.", "é", std::string(56, 'a')}) {
    const Outcome outcome = cdi({device});
    EXPECT_EQ(outcome.status, 125) << device;
    EXPECT_TRUE(has(outcome.output, "DEVICE"));
  }
  EXPECT_EQ(cdi({"a.b_c-" + std::string(49, 'd')}).status, 0);
}

TEST_F(Cdi, TextStaysText) {
  for (const char* group : {"a #b", "a ;b", "it's", "\"a\" b", "a = b", "\\é"}) {
    EXPECT_EQ(cdi({"small", "--group", group}).status, 0);
    EXPECT_EQ(settings_of("small").group, group);
  }
  for (const char* group : {"a\nlimit = none", "a\rb", "a'b\"c"})
    EXPECT_TRUE(has(cdi({"small", "--group", group}).output, "error: --group: a config file cannot hold"));

  EXPECT_EQ(cdi({"small", "--runtime-dir", R"(a"b\é)"}).status, 0);
  EXPECT_TRUE(has(text_of("cdi/hbmshim-small.json"), path(R"(a\"b\\é",)")));
  EXPECT_EQ(cdi({"small", "--runtime-dir", "a\xff"}),
            refused("a CDI file cannot name " + path("a\\xff") +
                    ", as that path has control characters or is not UTF-8"));
}

TEST_F(Cdi, EveryUserCanUseWhatItMakes) {
  const mode_t before = umask(S_IRWXG | S_IRWXO);
  EXPECT_EQ(cdi({"small"}).status, 0);
  umask(before);
  EXPECT_EQ(mode_of("cdi"), 0755U);
  EXPECT_EQ(mode_of("meeting"), 01777U);
  for (const char* ending : {".json", ".conf", ".preload"})
    EXPECT_EQ(mode_of(std::string("cdi/hbmshim-small") + ending), 0644U) << ending;
}

TEST_F(Cdi, WarnsOfWhatWouldFailOnlyInTheContainer) {
  std::filesystem::permissions(library_, std::filesystem::perms::owner_all);
  ASSERT_EQ(mkdir(path("meeting").c_str(), S_IRWXU), 0);
  const Outcome outcome = cdi({"small", "--limit", "20", "--disable"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(has(outcome.output, "warning: not all users can read " + library_));
  EXPECT_TRUE(has(outcome.output, "warning: not all users can use the meeting place " + path("meeting")));
  EXPECT_TRUE(has(outcome.output, "warning: --limit: 20 is a number of bytes; did you mean 20G?"));
  EXPECT_TRUE(has(outcome.output, "warning: --disable has no effect beside --limit"));
}

TEST_F(Cdi, ReplacesFilesWholeSoThatARunningContainerKeepsItsOwn) {
  EXPECT_EQ(cdi({"small", "--limit", "1G"}).status, 0);
  std::filesystem::create_hard_link(path("cdi/hbmshim-small.conf"), path("mounted"));
  EXPECT_EQ(cdi({"small", "--limit", "2G"}).status, 0);
  EXPECT_TRUE(has(text_of("mounted"), "limit = 1G\n"));
  EXPECT_TRUE(has(text_of("cdi/hbmshim-small.conf"), "limit = 2G\n"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path("cdi")), {}), 3);
}

TEST_F(Cdi, NamesAFolderThatItCannotMake) {
  EXPECT_EQ(cdi({"small", "--cdi-dir", library_ + "/cdi"}),
            refused("cannot make the folder " + library_ + "/cdi: Not a directory"));
  EXPECT_EQ(cdi({"small", "--runtime-dir", library_}),
            refused("cannot make the meeting place " + library_ + ": Not a directory"));
  EXPECT_EQ(cdi({"small", "--runtime-dir", "a/b"}),
            refused("cannot make the meeting place " + path("a/b") + ": No such file or directory"));
  EXPECT_FALSE(std::filesystem::exists(path("cdi/hbmshim-small.json")));
}

}  // namespace
}  // namespace hbmshim::test

// What the command makes of its options, the environment and config files.
#include "shim/config/table.h"
#include "tests/command/command_test.h"

namespace hbmshim::test {
namespace {

using Options = CommandTest;

TEST_F(Options, VersionIsTheProjects) {
  EXPECT_EQ(hbmshim({"--version"}), printed("hbmshim " PROJECT_VERSION));
}

TEST_F(Options, HelpNamesTheSubcommandAndEverySetting) {
  const Outcome general = hbmshim({"--help"});
  EXPECT_EQ(general.status, 0);
  EXPECT_NE(general.output.find("\n  run "), std::string::npos) << general;

  const Outcome run = hbmshim({"run", "--help"});
  EXPECT_EQ(run.status, 0);
  for (const config::SettingSpec& setting : config::all_settings()) {
    EXPECT_NE(run.output.find("\n  " + setting.option()), std::string::npos) << setting.option();
    EXPECT_NE(run.output.find(setting.variable), std::string::npos) << setting.variable;
  }
}

TEST_F(Options, BecomeVariablesAndOverrideThem) {
  EXPECT_EQ(hbmshim({"run", "--pool", "1G", "--pool=7.5 GiB", "--zero", "--disable=0", "--", "printenv",
                     "HBMSHIM_POOL", "HBMSHIM_ZERO", "HBMSHIM_DISABLE", "HBMSHIM_FREE"},
                    {"HBMSHIM_POOL=nonsense", "HBMSHIM_DISABLE=1", "HBMSHIM_FREE=ordered"}),
            printed("7.5 GiB\ntrue\n0\nordered"));
}

TEST_F(Options, RelativePathsBecomeAbsolute) {
  const std::string file = folder_.write("job.conf", "");
  EXPECT_EQ(hbmshim({"run", "--log-file", "a.log", "--config", "job.conf", "--", "printenv",
                     "HBMSHIM_LOG_FILE", "HBMSHIM_CONFIG", "HBMSHIM_RUNTIME_DIR"},
                    {"HBMSHIM_RUNTIME_DIR=run/locks"}),
            printed(folder_.path() + "/a.log\n" + file + "\n" + folder_.path() + "/run/locks"));
  EXPECT_EQ(hbmshim({"run", "--log-file", "stderr", "printenv", "HBMSHIM_LOG_FILE"}), printed("stderr"));
}

TEST_F(Options, ABadValueFromAnySourceStartsNothing) {
  const std::string reason = ": cannot read 'lazy'; expected sync or ordered";
  const std::string file = folder_.write("job.conf", "\nfree = lazy\n");
  EXPECT_EQ(hbmshim({"run", "--free", "lazy", "--", "echo", "started"}), refused("--free" + reason));
  EXPECT_EQ(hbmshim({"run", "echo", "started"}, {"HBMSHIM_FREE=lazy"}), refused("HBMSHIM_FREE" + reason));
  EXPECT_EQ(hbmshim({"run", "--config", "job.conf", "echo", "started"}), refused(file + ":2: free" + reason));
  EXPECT_EQ(hbmshim({"run", "--native-above", "-1G", "echo", "started"}),
            refused("--native-above: cannot read '-1G'; expected a size (512M, 1.5GiB) or none"));
  EXPECT_EQ(hbmshim({"run", "--zero=2", "echo", "started"}),
            refused("--zero: cannot read '2'; expected 1 or 0 (also on/off, true/false, yes/no)"));
}

TEST_F(Options, TheQuotaBecomesVariables) {
  EXPECT_EQ(hbmshim({"run", "--limit=0=20G,1=8G", "--group", "team a", "--wait", "30s", "printenv",
                     "HBMSHIM_LIMIT", "HBMSHIM_GROUP", "HBMSHIM_WAIT"}),
            printed("0=20G,1=8G\nteam a\n30s"));
}

TEST_F(Options, AMistypedLimitStartsNothing) {
  for (const std::string value : {"", "0", "20GG"}) {
    const Outcome outcome = hbmshim({"run", "--limit", value, "echo", "started"});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_TRUE(outcome.output.starts_with("hbmshim: error: --limit: cannot read '" + value + "'"))
        << outcome;
  }
  EXPECT_EQ(hbmshim({"run", "echo", "started"}, {"HBMSHIM_LIMT=1G"}),
            refused("HBMSHIM_LIMT is not a setting; a limit is set with HBMSHIM_LIMIT"));
}

TEST_F(Options, ALimitStartsAFreshJobUnlessAGroupIsChosen) {
  const Outcome outer = hbmshim({"run", "--limit", "1G", "printenv", "HBMSHIM_JOB"});
  ASSERT_TRUE(outer.output.starts_with("job-")) << outer;
  const Strings inside = {"HBMSHIM_LIMIT=1G",
                          "HBMSHIM_JOB=" + outer.output.substr(0, outer.output.size() - 1)};
  EXPECT_EQ(hbmshim({"run", "printenv", "HBMSHIM_JOB"}, inside), outer);

  const Outcome inner = hbmshim({"run", "--limit", "1G", "printenv", "HBMSHIM_JOB"}, inside);
  EXPECT_TRUE(inner.output.starts_with("job-")) << inner;
  EXPECT_NE(inner, outer);
  EXPECT_EQ(hbmshim({"run", "--limit", "1G", "--group", "a", "printenv", "HBMSHIM_JOB"}, inside),
            (Outcome{1, ""}));
}

TEST_F(Options, AnUnknownVariableWarnsUnlessLoggingIsQuiet) {
  EXPECT_EQ(hbmshim({"run", "echo", "started"}, {"HBMSHIM_POLL=1G"}),
            printed("hbmshim: warning: HBMSHIM_POLL is not a setting and is ignored; the nearest is "
                    "HBMSHIM_POOL\nstarted"));
  EXPECT_EQ(hbmshim({"run", "--log", "error", "echo", "started"}, {"HBMSHIM_POLL=1G"}), printed("started"));
}

TEST_F(Options, MistakesAreExplained) {
  const std::string usage = "hbmshim run [OPTIONS] -- PROGRAM [ARGUMENTS]";
  EXPECT_EQ(hbmshim({}), refused("no subcommand; try " + usage + ", or hbmshim --help"));
  EXPECT_EQ(hbmshim({"run"}), refused("no program to run; usage: " + usage));
  EXPECT_EQ(hbmshim({"run", "--zero", "--"}), refused("no program to run; usage: " + usage));
  EXPECT_EQ(hbmshim({"run", "--free", "--", "true"}), refused("--free needs a value: sync or ordered"));
  EXPECT_EQ(hbmshim({"run", "--free=", "true"}), refused("--free: cannot read ''; expected sync or ordered"));
  EXPECT_EQ(hbmshim({"run", "--pol", "8G", "--", "true"}),
            refused("'--pol' is not an option of hbmshim run; the nearest is --pool"));

  const Outcome unknown = hbmshim({"walk\x1b"});
  EXPECT_EQ(unknown.status, 125);
  EXPECT_NE(unknown.output.find(R"(walk\x1b)"), std::string::npos) << unknown;
}

}  // namespace
}  // namespace hbmshim::test

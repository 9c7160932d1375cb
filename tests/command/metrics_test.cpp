// `hbmshim metrics`, printed and served.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <set>
#include <sstream>

#include "shim/base/descriptor.h"
#include "shim/config/accounts.h"
#include "tests/command/monitoring_test.h"

namespace hbmshim::test {
namespace {

class Metrics : public MonitoringTest {
 protected:
  const std::string user_ = ",user=\"" + config::user_name(geteuid()) + '"';
};

TEST_F(Metrics, GiveGroupsAndProcesses) {
  add_damaged_ledger();
  add_member("train");
  add_member("train");
  const std::string text = monitor({"metrics"}).output;
  const std::string device = R"({group="train",uuid=")" + std::string(kFirstUuid) + '"';
  const std::string process = device + ",pid=\"" + pid_ + R"(",slot="1")" + user_ + "}";
  EXPECT_TRUE(has(text, "\nhbmshim_groups 1\n"));
  EXPECT_TRUE(has(text, "\nhbmshim_unreadable_ledgers 1\n"));
  EXPECT_TRUE(has(text, "\nhbmshim_group_limit_bytes" + device + user_ + "} 4294967296\n# HELP"));
  EXPECT_TRUE(has(text, "\nhbmshim_group_charge_bytes" + device + user_ + "} 2147483648\n"));
  EXPECT_TRUE(has(text, "\nhbmshim_process_idle_bytes" + process + " 134217728\n"));
  EXPECT_TRUE(has(text, "\nhbmshim_process_refusals_total" + process + " 3\n"));
  EXPECT_TRUE(has(text, "\n# TYPE hbmshim_process_refusals_total counter\n"));
}

TEST_F(Metrics, CountSplitsFromZeroAndPausesInSeconds) {
  add_member("train");
  add_member("train").publish_splits(0, {5, 6 * kMiB, 7 * kMiB, 12'003'000'040});
  const std::string text = monitor({"metrics"}).output;
  const auto sample = [&](const std::string& name, const std::string& slot, const std::string& value) {
    return "\nhbmshim_process_" + name + R"({group="train",uuid=")" + kFirstUuid + R"(",pid=")" + pid_ +
           R"(",slot=")" + slot + '"' + user_ + "} " + value + "\n";
  };
  EXPECT_TRUE(has(text, sample("splits_total", "0", "0")));
  EXPECT_TRUE(has(text, sample("splits_total", "1", "5")));
  EXPECT_TRUE(has(text, sample("split_moved_bytes_total", "1", "6291456")));
  EXPECT_TRUE(has(text, sample("split_freed_bytes_total", "1", "7340032")));
  EXPECT_TRUE(has(text, sample("pause_seconds_total", "1", "12.003000040")));
  EXPECT_TRUE(has(text, "\n# TYPE hbmshim_process_pause_seconds_total counter\n"));
}

TEST_F(Metrics, HaveNoSeriesTwiceForEqualPidsOrLookalikeNames) {
  for (const char* group : {"\n", "\n", "\\x0a", kHostileName}) add_member(group);
  std::istringstream text(monitor({"metrics"}).output);
  std::set<std::string> series;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with('#')) continue;
    EXPECT_TRUE(line.starts_with("hbmshim_")) << line;
    EXPECT_TRUE(series.insert(line.substr(0, line.rfind(' '))).second) << line;
  }
  EXPECT_GT(series.size(), 40);
}

TEST_F(Metrics, RefuseAnAddressThatIsNone) {
  for (const char* where : {"65536", "80x", ":80", "host:80", "127.0.0.1:", "::1:80"}) {
    EXPECT_TRUE(has(monitor({"metrics", "--listen", where}).output, "error: --listen takes a port"));
  }
}

class ServedMetrics : public MonitoringTest {
 protected:
  void SetUp() override {
    const std::string prefix = "Serving http://127.0.0.1:";
    const std::string line = server_.read_line().value_or("");
    ASSERT_TRUE(line.starts_with(prefix)) << line;
    port_ = std::stoi(line.substr(prefix.size()));
  }

  Descriptor open_connection(const std::string& request) const {
    Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = {AF_INET, htons(port_), {htonl(INADDR_LOOPBACK)}};
    const timeval patience = {.tv_sec = 8};  // less than the server has with a silent client
    setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(client.get(), request.data(), request.size(), MSG_NOSIGNAL);
    return client;
  }

  std::string fetch(const std::string& request = "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n") const {
    const Descriptor client = open_connection(request);
    std::string answer;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(client.get(), buffer.data(), buffer.size())) > 0;) {
      answer.append(buffer.data(), count);
    }
    return answer;
  }

  ChildProcess server_ = start({"metrics", "--listen", "0"}, variables_);
  int port_ = 0;
};

TEST_F(ServedMetrics, AreCurrent) {
  EXPECT_TRUE(has(fetch(), "\nhbmshim_groups 0\n"));
  add_member("train");
  const std::string text = monitor({"metrics"}).output;
  const std::string answer = fetch();
  EXPECT_TRUE(answer.starts_with("HTTP/1.1 200 OK\r\n")) << answer;
  EXPECT_TRUE(has(answer, "Content-Length: " + std::to_string(text.size()) + "\r\n"));
  EXPECT_TRUE(answer.ends_with("\r\n\r\n" + text)) << answer;
}

TEST_F(ServedMetrics, AreAllThatIsServed) {
  EXPECT_TRUE(fetch("HEAD /metrics?a=b HTTP/1.0\n\n").ends_with("close\r\n\r\n"));
  EXPECT_TRUE(has(fetch("GET /other HTTP/1.1\r\n\r\n"), " 404 "));
  EXPECT_TRUE(has(fetch("POST /metrics HTTP/1.1\r\n\r\n"), " 405 "));
  EXPECT_TRUE(has(fetch(std::string(16385, 'a')), " 431 "));
}

TEST_F(ServedMetrics, AreNotHeldUpBySilentOrVanishingClients) {
  std::vector<Descriptor> silent(100);
  for (Descriptor& client : silent) client = open_connection("GET /met");
  open_connection("GET /metrics HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(has(fetch(), " 200 OK"));
}

TEST_F(ServedMetrics, NeedAFreePort) {
  const std::string where = "localhost:" + std::to_string(port_);
  EXPECT_EQ(monitor({"metrics", "--listen", where}),
            refused("cannot listen on '" + where + "': Address already in use"));
}

}  // namespace
}  // namespace hbmshim::test

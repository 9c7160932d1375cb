#include "shim/config/text_file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "tests/unit/config/scratch_folder.h"

namespace hbmshim::config {
namespace {

class TextFileTest : public testing::Test {
 protected:
  TextFile read_back(std::string_view bytes) const { return read_text_file(folder_.write("file", bytes)); }

  test::ScratchFolder folder_;
};

std::string as_bytes(std::u16string_view text, bool little_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(little_endian ? unit & 0xff : unit >> 8);
    bytes += static_cast<char>(little_endian ? unit >> 8 : unit & 0xff);
  }
  return bytes;
}

TEST_F(TextFileTest, ReadsUpToTheLimit) {
  EXPECT_EQ(read_back("").error, "");
  EXPECT_EQ(read_back(std::string(65'536, '#')).text, std::string(65'536, '#'));
  EXPECT_EQ(read_back(std::string(65'537, '#')).error, "larger than the limit of 64.0 KiB");
}

TEST_F(TextFileTest, ReadsMarkedUtf16InBothByteOrders) {
  for (const bool little_endian : {true, false}) {
    EXPECT_EQ(read_back(as_bytes(u"\ufeffa = é数🙂\r\n", little_endian)).text, "a = é数🙂\r\n");
  }
}

TEST_F(TextFileTest, RefusesBrokenUtf16) {
  for (const std::string& bytes : {as_bytes(u"\ufeffa", true) + "b", as_bytes(u"\ufeff\xd83d", true),
                                   as_bytes(u"\ufeff\xd83dx", true), as_bytes(u"\ufeff\xde42", true)}) {
    EXPECT_EQ(read_back(bytes).error, "not valid UTF-16; save it as UTF-8");
  }
}

TEST_F(TextFileTest, RefusesUnmarkedUtf16) {
  EXPECT_EQ(read_back(as_bytes(u"pool = 8G", true)).error,
            "holds NUL bytes, so it is binary, UTF-32 or unmarked UTF-16; save it as UTF-8");
}

TEST_F(TextFileTest, RefusesAFifoAndAFolderWithoutWaiting) {
  const std::string fifo = folder_.place("fifo");
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  for (const std::string& path : {fifo, folder_.path()}) {
    const TextFile file = read_text_file(path);
    EXPECT_EQ(file.error, "not a regular file") << path;
    EXPECT_FALSE(file.is_missing) << path;
  }
}

}  // namespace
}  // namespace hbmshim::config

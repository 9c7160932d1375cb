// How reading a trace fails.
#pragma once

#include <stdexcept>

namespace hbmshim::trace {

// The message is one printable line. Once it has left analyse(), it starts with the file's name.
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace hbmshim::trace

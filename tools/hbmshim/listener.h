// A listening TCP socket.
#pragma once

#include <string>

#include "shim/base/descriptor.h"

namespace hbmshim::command {

struct Listener {
  Descriptor socket;    // does not block
  std::string address;  // with the port, as in a URL
};

// `where` is PORT, IPV4:PORT, [IPV6]:PORT or localhost:PORT. A bare port is on 127.0.0.1, and port 0 is any
// free one. Throws Failure.
Listener listen_on(const std::string& where);

}  // namespace hbmshim::command

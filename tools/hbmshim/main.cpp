#include <algorithm>
#include <exception>
#include <new>

#include "shim/config/printable.h"
#include "tools/hbmshim/command_line.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/report.h"

int main(int argc, char** argv) {
  namespace command = hbmshim::command;
  try {
    return command::parse_command_line({argv + std::min(argc, 1), argv + argc})();
  } catch (const command::Failure& failure) {
    command::report_error(failure.what());
    return failure.status();
  } catch (const std::bad_alloc&) {
    command::report_error("there is not enough host memory");
    return command::kOwnFailure;
  } catch (const std::exception& error) {
    command::report_error(hbmshim::config::printable(error.what()));
    return command::kOwnFailure;
  }
}

// Finds the library that belongs to this copy of the command.
#pragma once

#include <filesystem>

namespace hbmshim::command {

// Looks in ../lib, ../lib64 and the command's own folder, after following symbolic links to the command.
// Returns an absolute path, or throws Failure.
std::filesystem::path find_library();

}  // namespace hbmshim::command

// Reads the options that are settings ahead of CLI11, and finds where the program of `hbmshim run` begins.
#pragma once

#include <string>
#include <vector>

namespace hbmshim::command {

// For the subcommand `run`, removes the program and its arguments from `arguments` and returns them. They
// must not pass through CLI11, which reads a meaning into such words as `++` and `[a,b]`. The program starts
// after `--`, or at the first word that is neither an option nor an option's value. Throws Failure for an
// unknown option, since nothing tells whether the next word is its value.
std::vector<std::string> take_program(std::vector<std::string>& arguments);

// For the subcommand `cdi`, which takes settings too, throws Failure for the same mistakes.
void check_cdi_options(const std::vector<std::string>& arguments);

}  // namespace hbmshim::command

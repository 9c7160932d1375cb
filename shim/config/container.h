// The group that is one for each container.
#pragma once

#include <string>
#include <string_view>

namespace hbmshim::config {

// As users name it. It is the default under a limit from HAMi-core's variables.
inline constexpr std::string_view kContainerGroup = "container";

// Its name in the default runtime folder, which containers share under --ipc=host: container-1a2b3c4d.
std::string this_containers_group();

// At the end of a group's name, it stands for the container. Such a group is one for each container in any
// runtime folder, and all users of the container share it.
inline constexpr std::string_view kContainerMark = "-%c";

// With -1a2b3c4d in the place of that mark.
std::string for_this_container(std::string group);

}  // namespace hbmshim::config

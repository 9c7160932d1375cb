// What the three files of a CDI device say. The device has mounts and no variables: its variables would not
// reach `podman exec`, and would replace an image's own LD_PRELOAD.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/hbmshim/setting_option.h"

namespace hbmshim::command {

inline constexpr std::string_view kDeviceKind = "hbmshim/memory";

// Absolute paths on the machine.
struct DeviceSources {
  std::string library;
  std::string command;
  std::string preload;
  std::string config;
  std::string meeting_place;
};

// Throws Failure for a name that an engine would refuse, or that leaves no room in a group's.
void check_device_name(const std::string& device);

// The container's /etc/ld.so.preload.
std::string device_preload();

// The container's /etc/hbmshim.conf. Throws Failure for a bad value, and reports doubtful ones.
std::string device_config(const std::string& device, const std::vector<SettingOption>& options);

// The JSON that the engine reads. Throws Failure for a path that JSON cannot hold.
std::string device_spec(const std::string& device, const DeviceSources& sources);

}  // namespace hbmshim::command

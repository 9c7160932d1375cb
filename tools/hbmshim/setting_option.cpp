#include "tools/hbmshim/setting_option.h"

#include "shim/config/text.h"
#include "tools/hbmshim/failure.h"

namespace hbmshim::command {

void SettingOption::check() const {
  const std::string_view text = config::unwrapped(value);
  // An empty value sets nothing, but --limit "$MISSPELLED" must not mean no limit.
  const bool is_checked = !text.empty() || setting->is_limit();
  if (config::Settings scratch; is_checked && !setting->parse(text, scratch)) {
    throw Failure(setting->refusal(setting->option(), text));
  }
}

}  // namespace hbmshim::command

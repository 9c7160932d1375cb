// Prometheus's text format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hbmshim::command {

// `value` is printable already, so it has no newline.
inline std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char byte : value) {
    if (byte == '\\' || byte == '"') text += '\\';
    text += byte;
  }
  return text + '"';
}

// The format wants the samples of one metric together, after its description.
class Exposition {
 public:
  void begin(const std::string& name, std::string_view type, std::string_view help) {
    name_ = "hbmshim_" + name;
    text_.append("# HELP ").append(name_).append(" ").append(help).append("\n");
    text_.append("# TYPE ").append(name_).append(" ").append(type).append("\n");
  }

  void sample(const std::string& labels, std::uint64_t value) { sample(labels, std::to_string(value)); }

  void sample(const std::string& labels, const std::string& value) {
    text_.append(name_).append(labels.empty() ? "" : "{" + labels + "}");
    text_.append(" ").append(value).append("\n");
  }

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace hbmshim::command

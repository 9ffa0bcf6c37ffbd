#pragma once

#include <cannpp/core/error.hpp>

#include <cstddef>
#include <string>
#include <string_view>

// A label is any bytes. These keep it text wherever it is written.
namespace cannpp::inline CANNPP_ABI::detail {

constexpr bool continues_character(char byte) noexcept {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}

/// The length of the UTF-8 character that `text` starts with, or 0 if it is malformed, overlong, a surrogate
/// or beyond U+10FFFF.
constexpr std::size_t character_length(std::string_view text) noexcept {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues_character(byte)) return 0;
  }
  const auto second = static_cast<unsigned char>(text[1]);
  const unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return second >= least && second <= most ? length : 0;
}

/// At most `bytes` bytes. A longer text is cut between two characters, and ends in "...".
inline std::string shortened(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return std::string{text};
  std::size_t kept = bytes - 3;
  for (int step = 0; step < 3 && continues_character(text[kept]); ++step) --kept;
  return fmt::format("{}...", text.substr(0, kept));
}

/// One line of valid UTF-8 without control characters, escaped as in C++.
inline std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

/// A JSON string with its quotes. JSON cannot hold a byte that is not UTF-8, and Perfetto ends a name at a
/// null byte, so these are spelled out as \xNN. Perfetto also refuses a bare DEL, which JSON allows.
inline std::string json_string(std::string_view text) {
  std::string json{'"'};
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    if (length == 0 || byte == 0) {
      json += fmt::format("\\\\x{:02x}", byte);
    } else if (byte < 0x20 || byte == 0x7F) {
      json += fmt::format("\\u{:04x}", byte);
    } else {
      if (byte == '"' || byte == '\\') json += '\\';
      json += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return json += '"';
}

}  // namespace cannpp::inline CANNPP_ABI::detail

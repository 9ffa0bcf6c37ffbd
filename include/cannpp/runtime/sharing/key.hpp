#pragma once

// The text by which one process names a shared object to another:
//   cannpp1-<backend>-<kind>-<bytes>-<the backend's address, in hexadecimal>-<checksum>

#include <cannpp/core/element.hpp>
#include <cannpp/core/error.hpp>

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI::detail {

inline std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    fmt::format_to(std::back_inserter(text), "{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

/// A name such as float32, by which a key keeps a buffer from being opened as another type.
inline std::string key_name(ElementType type) {
  constexpr std::array kinds{"opaque", "bool", "int", "uint", "float", "bfloat", "complex"};
  return fmt::format("{}{}", kinds.at(static_cast<std::size_t>(type.kind)), std::size_t{8} * type.size);
}

/// A key is a secret, so no message quotes it.
class Key {
 public:
  std::string backend;
  std::string kind;
  std::size_t bytes = 0;
  std::string address{};  ///< Any bytes.

  [[nodiscard]] std::string text() const {
    const std::string body = fmt::format("{}-{}-{}-{}-{}-", prefix, backend, kind, bytes, to_hex(address));
    return body + checksum(body);
  }

  /// Refuses anything but a whole key for this backend and kind.
  static Key parse(std::string_view text, std::string_view backend, std::string_view kind) {
    text = trimmed(text);
    if (text.empty()) refuse("the key is empty");
    if (!text.starts_with(prefix)) refuse("the key is malformed: it does not start with {}", prefix);
    const std::size_t body = text.rfind('-') + 1;
    if (text.size() > longest || text.substr(body) != checksum(text.substr(0, body))) malformed();

    next_field(text);
    Key key{std::string{next_field(text)}, std::string{next_field(text)}};
    key.bytes = number<std::size_t>(next_field(text), 10);
    const std::string_view digits = next_field(text);
    for (std::size_t at = 0; at < digits.size(); at += 2) {
      key.address += static_cast<char>(number<unsigned char>(digits.substr(at, 2), 16));
    }
    if (key.backend != backend || key.kind != kind) {
      refuse("the key is for a {} on {}, not for a {} on {}", key.kind, key.backend, kind, backend);
    }
    if (key.bytes > PTRDIFF_MAX || key.address.empty()) malformed();
    return key;
  }

  [[noreturn]] static void malformed() { refuse("the key is malformed: it was cut short or changed"); }

 private:
  static constexpr std::string_view prefix = "cannpp1";
  static constexpr std::size_t longest = 512;

  /// Without what an editor, `echo` or a fixed-size field adds.
  static std::string_view trimmed(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    constexpr std::string_view blanks{" \t\r\n\v\f\0", 7};
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    const std::size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
  }

  /// FNV-1a. It guards against accidents only.
  static std::string checksum(std::string_view text) {
    std::uint32_t hash = 2166136261U;
    for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
    return fmt::format("{:08x}", hash);
  }

  static std::string_view next_field(std::string_view& text) {
    const std::size_t end = text.find('-');
    if (end == std::string_view::npos) malformed();
    const std::string_view field = text.substr(0, end);
    text.remove_prefix(end + 1);
    return field;
  }

  template <std::unsigned_integral Number>
  static Number number(std::string_view digits, int base) {
    Number value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc{} || end != digits.data() + digits.size()) malformed();
    return value;
  }
};

}  // namespace cannpp::inline CANNPP_ABI::detail

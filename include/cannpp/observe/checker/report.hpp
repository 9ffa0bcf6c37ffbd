#pragma once

#include <cannpp/core/error.hpp>
#include <cannpp/observe/checker/call.hpp>
#include <cannpp/observe/checker/history.hpp>

#include <source_location>
#include <string>
#include <string_view>

namespace cannpp::inline CANNPP_ABI {

/// A mistake that a Checker has found. `what()` is the report, and `where()` the later of the calls in it.
class Hazard : public Error {
 public:
  enum class Kind { race, unwritten_read };

  Hazard(Kind kind, const std::string& report) : Error{report}, kind_{kind} {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

namespace detail::checker {

/// A mistake, and the device whose Checker is to hear of it.
struct Finding {
  Hazard hazard;
  int device;
};

inline std::string place(const std::source_location& where) {
  return fmt::format("{}:{}", where.file_name(), where.line());
}

/// A stream, or the host, as a report names it.
struct Actor {
  int stream = 0;  ///< Counted from 1 as the checker meets them; 0 for the host.
  int device = 0;
  std::source_location made_at{};

  [[nodiscard]] std::string name() const {
    return stream == 0 ? "the host" : fmt::format("stream {}", stream);
  }

  [[nodiscard]] std::string full_name() const {
    return made_at.line() == 0 ? name() : fmt::format("{} (made at {})", name(), place(made_at));
  }
};

inline std::string describe(Range range, const Origin& origin) {
  if (origin.base == 0) return fmt::format("bytes [{:#x}, {:#x})", range.begin, range.end);
  return fmt::format("bytes [{}, {})", range.begin - origin.base, range.end - origin.base);
}

inline std::string describe(const Origin& origin) {
  if (origin.base == 0) return "the application's memory";
  return fmt::format("the {} allocated at {}", origin.pinned ? "HostBuffer" : "DeviceBuffer",
                     place(origin.allocated_at));
}

inline std::string describe(const Use& use, std::string_view bytes, const Actor& actor) {
  const std::string_view verb = !use.writes ? "reads" : actor.stream == 0 ? "may write" : "writes";
  return fmt::format("{} at {} {} {}, {}, on {}", use.call->name, place(use.call->where), verb, use.argument,
                     bytes, actor.full_name());
}

inline std::string describe(const ByteSet& bytes, const Origin& origin) {
  std::string bounds = describe(bytes.bounds(), origin);
  const Layout* const layout = bytes.strided();
  if (layout == nullptr) return bounds;
  return fmt::format("shape {} with strides {} within {}", layout->shape(), layout->strides(), bounds);
}

inline std::string remedy(const Race& race, const Actor& first, const Actor& second) {
  if (second.stream == 0) {
    return fmt::format("synchronize {} first, or an event recorded on it after {}{}", first.name(),
                       place(race.earlier->call->where),
                       race.earlier->writes ? "" : "; to read only, go through std::as_const");
  }
  if (first.stream == second.stream) return "move one of the two calls out of GraphBuilder::parallel";
  if (first.device != second.device) {
    return fmt::format("synchronize {} before this call, since an event cannot reach from device {} to {}",
                       first.name(), first.device, second.device);
  }
  return fmt::format("record an event on {} after {}, and make {} wait for it before this call", first.name(),
                     place(race.earlier->call->where), second.name());
}

inline Hazard located_at(const Call& call, Hazard hazard) {
  hazard.locate({call.name, call.where});
  return hazard;
}

[[gnu::cold]] inline Hazard race_report(const Race& race, const Actor& first, const Actor& second) {
  const Use& earlier = *race.earlier;
  const Use& later = *race.later;
  const Origin& origin = later.origin.base != 0 ? later.origin : earlier.origin;
  const std::string earlier_bytes =
      race.merged ? describe(*race.merged, origin) + " in several calls" : describe(earlier.bytes, origin);
  return located_at(
      *later.call,
      {Hazard::Kind::race,
       fmt::format("race on {} of {}\n  earlier: {}\n  later:   {}\n  fix:     {}",
                   describe(race.overlap, origin), describe(origin), describe(earlier, earlier_bytes, first),
                   describe(later, describe(later.bytes, origin), second), remedy(race, first, second))});
}

[[gnu::cold]] inline Hazard unwritten_report(const Use& read, Range gap, const Actor& actor) {
  return located_at(
      *read.call,
      {Hazard::Kind::unwritten_read,
       fmt::format("nothing wrote {} of {}\n  read: {}\n  fix:  fill or copy into them before this call",
                   describe(gap, read.origin), describe(read.origin),
                   describe(read, describe(read.bytes, read.origin), actor))});
}

}  // namespace detail::checker
}  // namespace cannpp::inline CANNPP_ABI

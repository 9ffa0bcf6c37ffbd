// Writes dumps and a trace into the folder that it is given, for check_files.py to read.

#include <cannpp/cpu/profiler.hpp>
#include <cannpp/dump.hpp>

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

using namespace cannpp;
using namespace std::string_literals;

namespace {

struct Rgb {
  std::uint8_t red, green, blue;
};

/// An operator that does nothing, under names that would lead out of a folder.
struct Escape {
  static constexpr std::string_view name = "../../escape";

  template <Backend B>
  struct Args {
    AnyView<B> x;
  };

  static auto operands(const Args<Cpu>& args) { return std::array{reads("/etc/..\n", args.x)}; }
  static void validate(const Args<Cpu>& /*args*/) {}
};

}  // namespace

template <>
class cannpp::Kernel<Escape, Cpu> {
 public:
  Kernel(const PlanContext<Cpu>& /*context*/, const Escape::Args<Cpu>& /*args*/) {}
  static std::size_t workspace_size() { return 0; }
  static void launch(Cpu::NativeStream /*stream*/, void* /*workspace*/) {}
};

namespace {

template <class T>
T element(int index) {
  if constexpr (std::same_as<T, Rgb>) {
    return {static_cast<std::uint8_t>(index), 1, 2};
  } else if constexpr (requires(T value) { value.imag(); }) {
    return {static_cast<float>(index), -1.0F};
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(index - 3);
  } else {
    return static_cast<T>(static_cast<float>(index - 3) / 4);
  }
}

void show_layouts(const Stream<Cpu>& stream, void* data, ElementType type) {
  for (const Layout& layout : {Layout{{2, 3, 4}}, Layout{{3, 2}, {2, 9}}, Layout{{2, 3, 2}, {0, 5, 0}},
                               Layout{{5}}, Layout{Shape{}}, Layout{{3, 0, 2}}}) {
    run<Escape>(stream, {AnyView<Cpu>::borrow(stream.device(), data, type, layout)});
  }
  stream.synchronize();
}

template <class T>
void show(const Stream<Cpu>& stream) {
  std::array<T, 24> values{};
  for (int index = 0; T& value : values) value = element<T>(index++);
  show_layouts(stream, values.data(), element_type<T>);
}

template <class... Types>
void write_dumps(const Stream<Cpu>& stream, const std::filesystem::path& folder) {
  const Dump dump{stream.device(), folder};
  (show<Types>(stream), ...);

  std::vector<std::uint16_t> all_bits(65536);
  for (std::uint16_t bits = 0; std::uint16_t& value : all_bits) value = bits++;
  run<Escape>(stream, {AnyView<Cpu>::borrow(stream.device(), all_bits.data(), element_type<bfloat16>,
                                            Layout{{all_bits.size()}})});
  dump.flush();
}

Profile profile_labels(const Stream<Cpu>& stream) {
  const Profiler profiler{stream.device()};
  for (const std::string& label : {R"("},{"ph":"X\)"s, "\0\n\t\x1b\x7f"s, "\u00e9\u4e2d\U0001F600\u2028"s,
                                   "\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe0\x80\x80\xe4\xb8"s, ""s,
                                   std::string(1020, 'x') + "\u4e2d\u4e2d"}) {
    const ProfileRange range{stream, label};
    profile_mark(stream, label);
  }
  DeviceBuffer<float, Cpu> buffer{stream.device(), 1024};
  std::optional<ProfileRange<Cpu>> first{std::in_place, stream, "first"};
  stream.fill(buffer, 1);
  {
    const ProfileRange second{stream, "second"};
    stream.fill(buffer, 2);
    first.reset();
    stream.fill(buffer, 3);
  }
  return profiler.collect();
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const std::filesystem::path folder = arguments[1];
  const Stream stream{Device<Cpu>{0}};
  write_dumps<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
              std::uint32_t, std::uint64_t, float16, bfloat16, float, double, long double,
              std::complex<float>, std::complex<double>, Rgb>(stream, folder / "inner" / "dumps");
  const std::array profiles{profile_labels(stream), profile_labels(stream)};
  write_chrome_trace(folder / "trace.json", profiles);
}

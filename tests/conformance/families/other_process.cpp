#include "conformance/families/other_process.hpp"

#include "conformance/suite.hpp"

#include BACKEND_HEADER(sharing)
#include BACKEND_HEADER(signal)

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <sstream>

namespace cannpp::test::sharing {

/// It has one stretch of shared words and one notify at a time.
template <Backend B>
class Servant {
 public:
  explicit Servant(int device) : rig_{Device<B>{device}} {}

  std::string obey(const std::string& order) {
    std::istringstream words{order};
    std::string verb;
    std::string argument;
    std::uint64_t value = 0;
    words >> verb >> argument >> value;
    std::string result = "ok";
    if (verb == "id") result = std::to_string(process_id(rig_.device));
    if (verb == "make_buffer") result = keep(Words{rig_.device, 8, Audience::any_process});
    if (verb == "buffer") keep(Words::open(rig_.device, argument));
    if (verb == "memory")
      words_ = map_memory<std::uint64_t>(rig_.device, {PhysicalMemory<B>::open(rig_.device, argument)});
    if (verb == "size") result = std::to_string(words_->size());
    if (verb == "read") result = std::to_string(rig_.download(word(argument))[0]);
    if (verb == "write") write_value(rig_.stream, word(argument), value);
    if (verb == "wait") wait_value(rig_.stream, word(argument), Until::equal, value);
    if (verb == "fail") rig_.stream.launch_host([] { throw std::runtime_error{"ordered"}; });
    if (verb == "close") words_.reset();
    if constexpr (HasNotifies<B>) {
      using Shared = SharedNotify<B>;
      const auto notify = [&] { return std::static_pointer_cast<Shared>(notify_); };
      if (verb == "make_notify") notify_ = std::make_shared<Shared>(rig_.device, Audience::any_process);
      if (verb == "make_notify") result = notify()->key();
      if (verb == "notify") notify_ = std::make_shared<Shared>(Shared::open(rig_.device, argument));
      if (verb == "raise") notify()->raise(rig_.stream);
      if (verb == "await") notify()->wait(rig_.stream);
      if (verb == "close") notify_.reset();
    }
    if (verb != "fail") rig_.stream.synchronize();
    return result;
  }

 private:
  using Words = SharedBuffer<std::uint64_t, B>;

  std::string keep(Words buffer) {
    std::string key = buffer.key();
    words_ = std::move(buffer);
    return key;
  }

  TensorView<std::uint64_t, B> word(const std::string& index) { return words_->view({1}, std::stoul(index)); }

  Rig<B> rig_;
  std::optional<DeviceBuffer<std::uint64_t, B>> words_;
  std::shared_ptr<void> notify_;
};

TEMPLATE_LIST_TEST_CASE("the other process of a test", "[.][other-process]", Backends) {
  const char* const device = std::getenv(other_process_variable);
  if (device == nullptr) SKIP("only another test starts this one");
  const ReportedErrors reported;
  {
    Servant<TestType> servant{std::stoi(device)};
    for (std::string order; !(order = receive_text(STDIN_FILENO)).empty();) {
      try {
        send_text(STDIN_FILENO, servant.obey(order));
      } catch (const Error& error) {
        send_text(STDIN_FILENO, error.what());
      }
    }
  }
  CHECK(ReportedErrors::take().empty());
}

}  // namespace cannpp::test::sharing

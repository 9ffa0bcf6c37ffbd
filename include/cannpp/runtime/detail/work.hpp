#pragma once

#include <cannpp/core/backend.hpp>
#include <cannpp/core/error.hpp>
#include <cannpp/runtime/detail/observer.hpp>
#include <cannpp/runtime/detail/signal_use.hpp>
#include <cannpp/runtime/detail/stream_lease.hpp>
#include <cannpp/runtime/operand.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <span>

namespace cannpp::inline CANNPP_ABI {

/// The operands of a `graph` are all the memory that its replay reads and writes. Unlike an operator's, they
/// may overlap, and their names repeat.
enum class WorkKind { op, copy, fill, host_function, native, kernel, graph, signal };

namespace detail {

/// One valid piece of work, as the user's call describes it. It lives only during that call.
template <Backend B>
struct Work {
  WorkKind kind;
  const CallSite& site;
  Operands<B> operands{};
  const AnyView<B>* workspace = nullptr;    ///< The user's own. One from the pool is nobody else's business.
  std::size_t bytes = 0;                    ///< Of a copy or fill, whose operands may lack a view.
  std::span<const MemoryRegion> regions{};  ///< Of a copy: where each operand lies, with or without a view.
  const SignalUse* signal = nullptr;        ///< Of a signal.
  bool may_read_outputs = false;            ///< Of an operator whose description cannot tell.
  std::span<const std::byte> pattern{};     ///< Of a fill: one element.
};

/// Shows a piece of work to the device's observers for as long as it is being queued.
template <Backend B>
class Observed {
 public:
  Observed(const StreamLease<B>& lease, const Work<B>& work)
      : lease_{lease}, work_{work}, observers_{lease.device->observers.current()} {
    if (observers_) [[unlikely]] {
      begin();
    }
  }

  Observed(const Observed&) = delete;
  Observed& operator=(const Observed&) = delete;

  ~Observed() {
    if (observers_) [[unlikely]] {
      end(std::uncaught_exceptions() == exceptions_);
    }
  }

 private:
  [[gnu::noinline]] void begin() {
    exceptions_ = std::uncaught_exceptions();
    acting_for_library = true;
    try {
      for (; vetted_ < observers_->size(); ++vetted_) (*observers_)[vetted_]->vet(lease_, work_);
      for (; told_ < observers_->size(); ++told_) (*observers_)[told_]->before(lease_, work_);
    } catch (...) {
      end(false);
      throw;
    }
    acting_for_library = work_.kind != WorkKind::native;  // That kind is queued by the user's own function.
  }

  [[gnu::noinline]] void end(bool queued) noexcept {
    acting_for_library = true;
    while (vetted_ > 0) (*observers_)[--vetted_]->settle(lease_, work_, queued);
    while (told_ > 0) (*observers_)[--told_]->after(lease_, work_, queued);
    acting_for_library = false;
  }

  const StreamLease<B>& lease_;
  const Work<B>& work_;
  std::shared_ptr<const typename Observers<B>::List> observers_;
  std::size_t vetted_ = 0;
  std::size_t told_ = 0;
  int exceptions_ = 0;
};

}  // namespace detail
}  // namespace cannpp::inline CANNPP_ABI

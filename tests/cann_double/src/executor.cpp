#include "executor.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "cann_double.hpp"
#include "memory.hpp"
#include "runtime.hpp"

namespace cann_double {
namespace {

/// An operator and the layout of its tensors, without their addresses.
using CacheKey = std::pair<std::string, Dims>;

struct Executor {
  static constexpr const char* kind = "an executor";

  std::string name;
  Plan plan;
  Tensors tensors;
  Cores cores{};
  bool from_cache = false;
  bool repeatable = false;
  std::atomic<bool> launching = false;

  bool is_stock() const { return plan.origin == Origin::stock; }

  CacheKey key() const {
    Dims layout{cores[0], cores[1]};
    for (const Tensor& tensor : tensors) {
      layout.insert(layout.end(), {-1, tensor.type, tensor.offset});
      layout.insert(layout.end(), tensor.dims.begin(), tensor.dims.end());
      layout.insert(layout.end(), tensor.strides.begin(), tensor.strides.end());
    }
    return {name, layout};
  }
};

struct Engine {
  std::mutex mutex;
  std::map<CacheKey, Tensors> cache;  // filled by every launch of an executor that is not repeatable
  std::deque<Launch> launches;
  std::optional<Refusal> next_fault;
  std::atomic<bool> refuses_repeatable = false;
  std::atomic<bool> discards_kernels = false;
};

/// The double's cache works regardless, as CANN's does if the variable was set after it was loaded.
bool cache_is_turned_off() {
  const auto is = [](const char* name, std::string_view value) {
    const char* found = std::getenv(name);
    return found != nullptr && found == value;
  };
  return is("ACLNN_CACHE_LIMIT", "0") || is("DISABLE_L2_CACHE", "1");
}

Tensors look_up(const TensorHandles& handles) {
  Tensors tensors;
  tensors.reserve(handles.size());
  for (const aclTensor* handle : handles) tensors.push_back(handle != nullptr ? tensor(handle) : Tensor{});
  return tensors;
}

std::uint64_t room_for_dense_copies(const Tensors& tensors) {
  std::int64_t bytes = 0;
  for (const Tensor& tensor : tensors)
    bytes += tensor.is_contiguous() ? 0 : tensor.count() * tensor.element_size();
  return static_cast<std::uint64_t>(bytes);
}

/// Spoils both ends of the workspace, which shows up anything else that lives there.
void use_workspace(void* workspace, std::size_t bytes, int device) {
  if (bytes == 0) return;
  const auto memory = reach(workspace, bytes, Space::device, device);
  const std::size_t end = std::min<std::size_t>(bytes, 4096);
  std::memset(memory.get(), 0xFF, end);
  std::memset(memory.get() + bytes - end, 0xFF, end);
}

void queue_kernel(const Executor& executor, void* workspace, Stream& stream) {
  Tensors tensors = look_up(executor.plan.tensors);  // the descriptors must be alive for either kind
  if (!executor.is_stock()) tensors = executor.tensors;
  auto& engine = immortal<Engine>();
  std::optional<Refusal> fault;
  {
    const std::scoped_lock lock{engine.mutex};
    if (!executor.repeatable) engine.cache.try_emplace(executor.key(), tensors);
    if (engine.discards_kernels) return;
    if (engine.launches.size() == 256) engine.launches.pop_front();
    engine.launches.push_back({executor.name, executor.cores[0], executor.cores[1]});
    fault = std::exchange(engine.next_fault, std::nullopt);
  }
  const int device = stream.context.device;
  for (Tensor& tensor : tensors) tensor.device = device;
  auto work = [=, bytes = executor.plan.workspace, kernel = executor.plan.kernel] {
    if (fault) throw Refusal{*fault};
    use_workspace(workspace, bytes, device);
    kernel(tensors);
  };
  stream.submit(std::move(work), TaskKind::kernel);
}

}  // namespace

aclOpExecutor* make_executor(std::string_view phase_one, Plan plan, std::uint64_t& bytes) {
  const auto executor = std::make_shared<Executor>();
  executor->name = phase_one.substr(0, phase_one.rfind("GetWorkspaceSize"));
  executor->tensors = look_up(plan.tensors);
  executor->plan = std::move(plan);
  current_context();
  executor->cores = executor->plan.ignores_limits ? hardware_cores : cores_of_this_thread();
  if (executor->is_stock()) executor->plan.workspace += room_for_dense_copies(executor->tensors);
  bytes = executor->plan.workspace;

  auto& engine = immortal<Engine>();
  const std::scoped_lock lock{engine.mutex};
  if (const auto earlier = engine.cache.find(executor->key()); earlier != engine.cache.end()) {
    executor->from_cache = true;
    if (!executor->is_stock() && release() > Release::v8_5) executor->tensors = earlier->second;
  }
  return static_cast<aclOpExecutor*>(handles<Executor>().add(executor));
}

void launch_executor(std::string_view phase_two, void* workspace, std::uint64_t bytes,
                     aclOpExecutor* executor, aclrtStream stream) {
  forbid_in_callback(phase_two);
  require(executor != nullptr, null_argument, "the executor is null");
  const auto launched = handles<Executor>().at(executor);
  forbid(launched->name != phase_two, "an executor was given to another operator");
  if (workspace == nullptr && bytes > 0) {
    if (launched->is_stock()) handles<Executor>().remove(executor);  // even a repeatable one
    throw Refusal{null_argument, "the workspace is null"};
  }
  forbid(launched->is_stock() && bytes < launched->plan.workspace, "the workspace is too small");
  require(bytes >= launched->plan.workspace, invalid_argument, "the workspace is too small");
  forbid(bytes > 0 && !is_aligned(workspace, 32), "a workspace must be 32-byte aligned");

  if (!launched->repeatable) handles<Executor>().remove(executor);  // whether or not the launch succeeds
  throw_injected_failure(phase_two);
  const auto target = own_stream(stream);
  target->context.require_running();
  forbid(launched->launching.exchange(true), "two threads launched one executor at once");
  const std::unique_ptr<Executor, void (*)(Executor*)> done{launched.get(),
                                                            [](Executor* e) { e->launching = false; }};
  queue_kernel(*launched, workspace, *target);
}

int live_executors() { return handles<Executor>().size(); }

void refuse_repeatable(bool refuse) { immortal<Engine>().refuses_repeatable = refuse; }

void discard_kernels(bool discard) { immortal<Engine>().discards_kernels = discard; }

void fault_next_kernel(int code, std::string text) {
  auto& engine = immortal<Engine>();
  const std::scoped_lock lock{engine.mutex};
  engine.next_fault = Refusal{code, std::move(text)};
}

std::vector<Launch> take_launches() {
  auto& engine = immortal<Engine>();
  const std::scoped_lock lock{engine.mutex};
  const auto launches = std::exchange(engine.launches, {});
  return {launches.begin(), launches.end()};
}

}  // namespace cann_double

using namespace cann_double;

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return call(__func__, [&] {
    require(executor != nullptr, inner_null, "the executor is null");
    const auto planned = handles<Executor>().at(executor);
    if (planned->is_stock()) {
      require(planned->plan.can_repeat && !planned->from_cache && !immortal<Engine>().refuses_repeatable,
              inner_error, "");
    }
    planned->repeatable = true;
    // A generated operator marks itself first, and then asks the stock one that makes its inputs dense.
    require(!immortal<Engine>().refuses_repeatable || room_for_dense_copies(planned->tensors) == 0,
            inner_error, "");
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return releasing_call(__func__, [&] {
    require(executor != nullptr, inner_null, "the executor is null");
    const auto planned = handles<Executor>().at(executor);
    handles<Executor>().remove(executor);
    forbid(!planned->is_stock() && planned->repeatable && cache_is_turned_off(),
           "with the cache off, destroying a repeatable generated executor corrupts the heap");
  });
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* address) {
  return call(__func__, [&] {
    require(executor != nullptr && tensor != nullptr, inner_null, "the executor or the tensor is null");
    const auto planned = handles<Executor>().at(executor);
    forbid(planned->is_stock() && !planned->repeatable,
           "aclSetTensorAddr on a stock executor that is not repeatable");
    forbid(!is_aligned(address, 32), "tensor data must be 32-byte aligned");
    described<Tensor>(tensor).storage = address;
    if (planned->is_stock()) return;
    require(index < planned->tensors.size() && planned->plan.tensors[index] != nullptr, invalid_argument,
            "the operator has no tensor at this index");
    planned->tensors[index].storage = address;
  });
}

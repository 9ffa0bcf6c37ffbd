// Device memory that is shared by key.
#include <map>

#include "memory.hpp"
#include "runtime.hpp"
#include "segment.hpp"

namespace cann_double {
namespace {

struct IpcBlocks {
  using Map = std::map<const void*, std::shared_ptr<Segment>>;

  Map::iterator shared_as(const char* key) {
    const std::uint64_t name = Segment::name_in(key);
    return std::ranges::find_if(segments, [&](const auto& entry) {
      return entry.second->name() == name && (entry.second->imported() || entry.second->published());
    });
  }

  void* add(const std::shared_ptr<Segment>& segment, BlockRules rules) {
    void* const address = add_block({segment, segment->contents()}, segment->bytes(), std::move(rules));
    segments[address] = segment;
    return address;
  }

  std::mutex mutex;
  Map segments;
};

template <class Body>
auto with_ipc_blocks(Body body) {
  current_context();
  auto& blocks = immortal<IpcBlocks>();
  const std::scoped_lock lock{blocks.mutex};
  return body(blocks);
}

}  // namespace

void* allocate_exportable(std::size_t bytes) {
  require(bytes > 0, ACL_ERROR_INVALID_PARAM, "the size is 0");
  const auto segment = std::make_shared<Segment>(Segment::Use::buffer, bytes, current_context().device);
  return with_ipc_blocks([&](IpcBlocks& blocks) { return blocks.add(segment, {}); });
}

bool free_exportable(void* address) {
  return with_ipc_blocks([&](IpcBlocks& blocks) {
    const auto found = blocks.segments.find(address);
    if (found == blocks.segments.end()) return false;
    forbid(found->second->imported() || found->second->published(), "memory freed while it is shared");
    remove_block(address);
    blocks.segments.erase(found);
    return true;
  });
}

}  // namespace cann_double

using namespace cann_double;

aclError aclrtIpcMemGetExportKey(void* memory, size_t bytes, char* key, size_t length, uint64_t flags) {
  return call(__func__, [&] {
    with_ipc_blocks([&](IpcBlocks& blocks) {
      const auto found = blocks.segments.find(memory);
      require(
          found != blocks.segments.end() && bytes == found->second->bytes() && bytes % huge_page_bytes == 0,
          ACL_ERROR_RT_PARAM_INVALID, "the memory is not whole pages");
      require(length == 65, ACL_ERROR_RT_PARAM_INVALID, "the length is not 65");
      found->second->publish_as_key(flags, ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION, key, length);
    });
  });
}

aclError aclrtIpcMemSetImportPid(const char* key, int32_t* processes, size_t count) {
  return call(__func__, [&] {
    with_ipc_blocks([&](IpcBlocks& blocks) {
      const auto found = blocks.shared_as(key);
      require(found != blocks.segments.end(), ACL_ERROR_RT_PARAM_INVALID, "the key is unknown");
      found->second->allow(processes, count);
    });
  });
}

aclError aclrtIpcMemImportByKey(void** memory, const char* key, uint64_t flags) {
  return call(__func__, [&] {
    const auto segment = std::make_shared<Segment>(Segment::Use::buffer, Segment::name_in(key));
    const bool remote = segment->device() != current_context().device;
    const bool reachable =
        !remote || flags == ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS || peers_are_linked();
    const auto check_use = [segment, reachable](std::size_t, std::size_t) {
      forbid(!segment->published(), "work reached memory that its exporter has closed");
      forbid(!reachable, "work reached another device's memory without peer access");
    };
    with_ipc_blocks([&](IpcBlocks& blocks) {
      forbid(blocks.shared_as(key) != blocks.segments.end(),
             "a key imported twice, which closing cannot tell apart");
      result(memory) = blocks.add(segment, {check_use, remote});
    });
  });
}

aclError aclrtIpcMemClose(const char* key) {
  return releasing_call(__func__, [&] {
    with_ipc_blocks([&](IpcBlocks& blocks) {
      const auto found = blocks.shared_as(key);
      forbid(found == blocks.segments.end(), "a key closed twice, or never opened");
      if (!found->second->imported()) return found->second->withdraw();
      remove_block(found->first);
      blocks.segments.erase(found);
    });
  });
}

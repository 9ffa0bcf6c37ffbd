#pragma once

#include <cannpp/core/layout.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace cannpp::test {

/// The Checker's oracle: a graph with a node for each step, and a list of all uses for each element. It
/// forgets nothing, and shares no code with the Checker. Without a stream, a step is the host's.
class HappensBefore {
 public:
  using Node = std::size_t;
  using Actor = std::optional<std::size_t>;

  struct Touch {
    std::size_t memory;
    std::vector<std::size_t> elements;
  };

  static std::vector<std::size_t> elements_of(const Layout& layout, std::size_t offset) {
    std::vector<std::size_t> all{offset};
    for (std::size_t axis = 0; axis < layout.shape().size(); ++axis) {
      for (const std::size_t start : std::exchange(all, {})) {
        for (std::int64_t index = 0; index < layout.shape()[axis]; ++index) {
          all.push_back(start + static_cast<std::size_t>(index * layout.strides()[axis]));
        }
      }
    }
    return all;
  }

  std::size_t add_memory(std::size_t elements) {
    memories_.emplace_back(elements);
    return memories_.size() - 1;
  }

  void count_as_written(std::size_t memory) {
    for (Element& element : memories_[memory]) element.written = true;
  }

  /// A new step, which comes after the actor's last and after the host's.
  Node mark(Actor actor) {
    const Node node = parents_.size();
    parents_.emplace_back();
    for (const Actor& earlier : {actor, Actor{}}) {
      if (last_.contains(earlier)) parents_[node].push_back(last_[earlier]);
    }
    return last_[actor] = node;
  }

  void stream_waits_for(Actor stream, Node node) {
    const Node wait = mark(stream);
    parents_[wait].push_back(node);
  }

  void host_waits_for(Node node) { stream_waits_for({}, node); }

  void add_work(Actor actor, const std::vector<Touch>& reads, const std::vector<Touch>& writes) {
    const Node node = mark(actor);
    for_each(reads, [&](Element& element) { element.readers.push_back(node); });
    for_each(writes, [&](Element& element) {
      element.writers.push_back(node);
      element.written = true;
    });
  }

  /// Whether such work would race with any so far.
  bool races(Actor actor, const std::vector<Touch>& reads, const std::vector<Touch>& writes) {
    std::vector<Node> rivals;
    const auto add = [&](const std::vector<Node>& some) {
      rivals.insert(rivals.end(), some.begin(), some.end());
    };
    for_each(reads, [&](const Element& element) { add(element.writers); });
    for_each(writes, [&](const Element& element) { add(element.writers), add(element.readers); });

    std::vector<char> before(parents_.size() + 1);
    before[mark(actor)] = 1;
    for (Node node = parents_.size(); node-- > 0;) {
      if (before[node] == 0) continue;
      for (const Node parent : parents_[node]) before[parent] = 1;
    }
    return std::ranges::any_of(rivals, [&](Node rival) { return before[rival] == 0; });
  }

  bool reads_unwritten(const std::vector<Touch>& reads) {
    bool found = false;
    for_each(reads, [&](const Element& element) { found = found || !element.written; });
    return found;
  }

 private:
  struct Element {
    bool written = false;
    std::vector<Node> readers, writers;
  };

  void for_each(const std::vector<Touch>& touches, const auto& visit) {
    for (const auto& [memory, elements] : touches) {
      for (const std::size_t element : elements) visit(memories_[memory][element]);
    }
  }

  std::vector<std::vector<Node>> parents_;
  std::map<Actor, Node> last_;
  std::vector<std::vector<Element>> memories_;
};

}  // namespace cannpp::test

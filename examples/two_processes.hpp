#pragma once

// Two processes that pass lines of text, for the examples of sharing. Any other way would do as well: a file,
// a command line, MPI.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "example.hpp"

struct Partner {
  void send(const auto& value) const { ::dprintf(socket, "%s\n", fmt::format("{}", value).c_str()); }

  /// Ends this process if the other has gone.
  std::string receive() const {
    std::string line;
    for (char letter = 0; letter != '\n'; line += letter) {
      if (::read(socket, &letter, 1) != 1) expect(false, "the other process answers");
    }
    return line;
  }

  int socket;
};

/// Runs `first` here and `second` in a child. Call it before opening a device: CANN and CUDA do not outlive a
/// fork.
inline void in_two_processes(void (*first)(Partner), void (*second)(Partner)) {
  std::array<int, 2> ends{};
  const pid_t child = ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 ? ::fork() : -1;
  if (child < 0) expect(false, "a second process starts");
  ::close(ends[child == 0 ? 0 : 1]);
  if (child == 0) {
    second({ends[1]});
    std::exit(EXIT_SUCCESS);
  }
  first({ends[0]});
  int status = -1;
  ::waitpid(child, &status, 0);
  expect(status == 0, "the second process succeeded");
}

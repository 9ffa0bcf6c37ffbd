#pragma once

// A second run of the test program, which does as it is told. It is no fork, since CANN and CUDA do not
// outlive one. What it understands is in other_process.cpp.

#include "support/harness.hpp"

#include <cannpp/backend/os/descriptor.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

namespace cannpp::test::sharing {

inline constexpr const char* other_process_variable = "CANNPP_TEST_OTHER_PROCESS";

inline void check_refused(const std::string& cause, const std::function<void()>& call) {
  CHECK_THAT(message_of(call), ContainsSubstring(cause));
}

inline void check_status(int status) { CHECK(status == 0); }

inline void send_text(int socket, const std::string& text) {
  os::check(::send(socket, text.data(), text.size(), MSG_NOSIGNAL), "send");
}

/// Empty once the other side has gone.
inline std::string receive_text(int socket) {
  std::array<char, 4096> text{};
  return {text.data(),
          static_cast<std::size_t>(std::max<ssize_t>(0, ::read(socket, text.data(), text.size())))};
}

/// No member uses a macro of Catch2: inside a class, their pragmas send nvcc 13.0 into an endless loop.
class OtherProcess {
 public:
  explicit OtherProcess(int device = 0) {
    std::array<int, 2> ends{};
    os::check(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
    socket_ = ends[0];
    const ScopedVariable variable{other_process_variable, std::to_string(device).c_str()};
    posix_spawn_file_actions_t files;
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    std::string program = "/proc/self/exe";
    std::string filter = "[other-process]";
    const std::array<char*, 3> arguments{program.data(), filter.data(), nullptr};
    const int error = ::posix_spawn(&pid_, program.c_str(), &files, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&files);
    ::close(ends[1]);
    if (error != 0) refuse("posix_spawn failed with {}", error);
  }

  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;

  ~OtherProcess() {
    ::close(socket_);
    if (pid_ != 0) check_status(wait_for(0));
  }

  void tell(const std::string& order) const { send_text(socket_, order); }

  /// A result, "ok", or the message of an Error.
  std::string answer() const { return receive_text(socket_); }

  std::string ask(const std::string& order) const {
    tell(order);
    return answer();
  }

  int id() const { return std::stoi(ask("id")); }

  void kill() {
    ::kill(pid_, SIGKILL);
    wait_for(0);
    pid_ = 0;
  }

  void stop() const {
    ::kill(pid_, SIGSTOP);
    wait_for(WUNTRACED);
  }

  void resume() const { ::kill(pid_, SIGCONT); }

 private:
  int wait_for(int options) const {
    int status = -1;
    ::waitpid(pid_, &status, options);
    return status;
  }

  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace cannpp::test::sharing

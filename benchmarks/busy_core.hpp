#pragma once

#include <cannpp/core/error.hpp>

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace cannpp::bench {

/// Another process that spins on one of this one's cores, whenever it is let.
class BusyCore {
 public:
  BusyCore() {
    const ::pid_t parent = ::getpid();
    child_ = ::fork();
    if (child_ < 0) refuse("cannot start a process to keep a core busy");
    if (child_ == 0) spin(parent);
    pause();
  }

  BusyCore(const BusyCore&) = delete;
  BusyCore& operator=(const BusyCore&) = delete;

  ~BusyCore() {
    ::kill(child_, SIGKILL);
    ::waitpid(child_, nullptr, 0);
  }

  double during(const auto& measure) const {
    ::kill(child_, SIGCONT);
    const double result = measure();
    pause();
    return result;
  }

 private:
  void pause() const {
    ::kill(child_, SIGSTOP);
    ::waitpid(child_, nullptr, WUNTRACED);
  }

  [[noreturn]] static void spin(::pid_t parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(0);
    cpu_set_t core{};
    CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &core);
    ::sched_setaffinity(0, sizeof core, &core);
    while (true) asm volatile("");
  }

  ::pid_t child_ = 0;
};

}  // namespace cannpp::bench

#include "client/cli/interruption.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <ctime>

namespace rxhash::cli {
namespace {

std::atomic<int> caught_signal = 0;
sem_t signal_or_end;  // One of the few things that a handler may touch.

void HandleStopSignals(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// `timeout` signals both its child and the child's group, which is one request and not two.
void OnStopSignal(int signal) {
  static std::atomic<time_t> first_second = 0;
  if (caught_signal.exchange(signal) == 0) {
    first_second = std::time(nullptr);
    sem_post(&signal_or_end);
  } else if (first_second != 0 && std::time(nullptr) > first_second + 1) {
    Interruption::EndIfSignalled();
  }
}

}  // namespace

Interruption::Interruption(std::function<void(const std::string&)> on_signal) {
  sem_init(&signal_or_end, 0, 0);
  HandleStopSignals(OnStopSignal);
  watcher_ = std::jthread([on_signal = std::move(on_signal)] {
    while (sem_wait(&signal_or_end) != 0) {
    }
    if (caught_signal != 0) on_signal(caught_signal == SIGINT ? "SIGINT" : "SIGTERM");
  });
}

Interruption::~Interruption() {
  HandleStopSignals(SIG_DFL);
  sem_post(&signal_or_end);
}

void Interruption::EndIfSignalled() {
  if (caught_signal == 0) return;
  HandleStopSignals(SIG_DFL);
  std::raise(caught_signal);
}

}  // namespace rxhash::cli

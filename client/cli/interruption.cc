#include "client/cli/interruption.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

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

void OnStopSignal(int signal) {
  HandleStopSignals(SIG_DFL);
  caught_signal = signal;
  sem_post(&signal_or_end);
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
  if (caught_signal != 0) std::raise(caught_signal);
}

}  // namespace rxhash::cli

// The life of the server's process: its start, its signals, and its exit.
#pragma once

#include "server/config/invocation.h"

namespace rxhash::server {

// Serves until a signal asks it to stop, or until only a new process could, and gives the exit status. Call it on the
// program's only thread, before anything is logged.
int Supervise(const Invocation& invocation);

// What is odd about the settings, though it does not keep the server from starting.
void LogSettingsWarnings(const Invocation& invocation);

}  // namespace rxhash::server

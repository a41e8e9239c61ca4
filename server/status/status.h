// The page /status, which shows a server's problems, state and last minutes in a browser. The files of page/ are built
// into the program. Their script fetches one JSON document every two seconds, and draws it: page/state.d.ts describes
// it. A thread here takes the metrics' totals (totals.h) as often, and history.h turns them into rates, so the plots
// are full as soon as the page opens. The port asks for no token, so nothing here may show a secret or a caller's text.
#pragma once

#include <condition_variable>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "engine/system/mutex.h"
#include "server/api/context.h"
#include "server/status/history.h"

namespace rxhash::server {

struct StatusFile {
  std::string content;
  std::string type;
};

// Thread-safe. `context` must outlive it.
class StatusPage {
 public:
  // The page may load its own files and nothing else, and its script cannot turn text into markup.
  static constexpr char kSecurityPolicy[] =
      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
      "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

  explicit StatusPage(const Context& context);

  // `path` is /status, or that of something which the page loads.
  std::optional<StatusFile> Find(std::string_view path) const;

 private:
  void Sample();
  void KeepSampling(const std::stop_token& stop);
  std::string State() const;

  const Context& context_;
  mutable Mutex mutex_;
  History history_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace rxhash::server

#include "engine/library/boundary.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "engine/errors/errors.h"

namespace rxhash::library {
namespace {

// Allocates nothing, since the failure may be that of an allocation.
rxhash_code Report(rxhash_error* error, rxhash_code code, absl::string_view message) {
  if (error == nullptr) return code;
  error->code = code;
  error->message[message.copy(error->message, sizeof error->message - 1)] = '\0';
  return code;
}

}  // namespace

absl::StatusOr<size_t> StatedSize(const void* first, Shape shape) {
  // A larger size is a field that was never set.
  constexpr size_t kLargest = 4096;
  if (first == nullptr) return absl::InvalidArgumentError(absl::StrCat("the ", shape.name, " is NULL"));
  const auto size = LoadBytes<size_t>(first);
  if (size >= shape.first_size && size <= kLargest && size % alignof(size_t) == 0) return size;
  return absl::InvalidArgumentError(
      absl::StrCat(shape.name, ".size is ", size, "; set it to sizeof(", shape.name, ")"));
}

void CopyFields(ByteSpan from, std::span<uint8_t> to) {
  std::fill(std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin()), to.end(), 0);
}

absl::Status CheckUnknownFields(ByteSpan given, size_t known_size, Shape shape) {
  if (std::ranges::none_of(given.subspan(std::min(known_size, given.size())), std::identity())) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the ", shape.name, " sets a field that librxhash ", rxhash_version(), " does not know"));
}

rxhash_code CodeOf(const absl::Status& status) {
  if (status.ok()) return RXHASH_OK;
  static constexpr std::pair<Reason, rxhash_code> kCodes[] = {
      {Reason::kUnknownAlgorithm, RXHASH_UNKNOWN_ALGORITHM},
      {Reason::kKeyTooLong, RXHASH_TOO_LONG},
      {Reason::kInputTooLong, RXHASH_TOO_LONG},
      {Reason::kBlockTooLong, RXHASH_TOO_LONG},
      {Reason::kMalformedBlock, RXHASH_MALFORMED_BLOCK},
      {Reason::kUnsupportedBlock, RXHASH_UNSUPPORTED_BLOCK},
      {Reason::kNoSuchDevice, RXHASH_NO_SUCH_DEVICE},
      {Reason::kModeUnavailable, RXHASH_MODE_UNAVAILABLE},
      {Reason::kKeyDoesNotFit, RXHASH_KEY_DOES_NOT_FIT},
      {Reason::kOutOfMemory, RXHASH_OUT_OF_MEMORY},
      {Reason::kQueueFull, RXHASH_BUSY},
      {Reason::kDeviceFault, RXHASH_DEVICE_FAILED},
      {Reason::kDeadlineExceeded, RXHASH_TIMED_OUT},
      {Reason::kCancelled, RXHASH_CANCELLED},
      {Reason::kShuttingDown, RXHASH_CLOSED},
      {Reason::kInternal, RXHASH_INTERNAL},
  };
  for (const auto& [reason, code] : kCodes) {
    if (reason == Classify(status)) return code;
  }
  return RXHASH_INVALID_ARGUMENT;
}

rxhash_code Guard(rxhash_error* error, absl::FunctionRef<absl::Status()> work) noexcept {
  // pthread_cancel would unwind through here, and abort. It takes effect after the call instead.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const absl::Cleanup restore = [&cancel_state] { pthread_setcancelstate(cancel_state, &cancel_state); };
  try {
    const absl::Status status = work();
    return Report(error, CodeOf(status), status.message());
  } catch (const std::bad_alloc&) {
    return Report(error, RXHASH_OUT_OF_MEMORY, "out of memory");
  } catch (const std::system_error& failure) {
    if (failure.code() != std::errc::resource_unavailable_try_again) {
      return Report(error, RXHASH_INTERNAL, failure.what());
    }
    return Report(error, RXHASH_OUT_OF_MEMORY, "cannot start a thread; see the limits on memory and on processes");
  } catch (const std::exception& failure) {
    return Report(error, RXHASH_INTERNAL, failure.what());
  } catch (...) {
    return Report(error, RXHASH_INTERNAL, "an unknown exception");
  }
}

}  // namespace rxhash::library

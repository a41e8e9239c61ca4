#include "engine/library/work.h"

#include <deque>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace rxhash::library {
namespace {

// A batch goes to the scheduler in pieces, so that the copies of its items stay within the queue's limits.
constexpr size_t kPieceItems = 1024;
constexpr size_t kPieceBytes = 1 << 20;
constexpr Duration kFullQueuePause = std::chrono::milliseconds(5);

// For an rxhash_item or an rxhash_key.
template <typename Keyed>
absl::StatusOr<scheduler::Item> KeyedItem(const Keyed& given, const service::ItemLimits& limits) {
  const auto algorithm = service::AlgorithmNamed(given.algorithm != nullptr ? given.algorithm : "");
  RXHASH_TRY(algorithm);
  // Taking NULL for the empty key would call the proofs of a forgotten key invalid.
  if (given.key == nullptr) return absl::InvalidArgumentError("no key is given; the empty key is \"\", not NULL");
  const std::string_view key(static_cast<const char*>(given.key), given.key_size);
  RXHASH_TRY(service::CheckKey(key, limits));
  return scheduler::Item{.algorithm = *algorithm, .key = AsBytes(key)};
}

absl::Status SetInput(const rxhash_item& given, const service::ItemLimits& limits, scheduler::Item& item) {
  // Taking NULL for the empty input would give a forgotten input a hash.
  if (given.input == nullptr) {
    return absl::InvalidArgumentError("neither an input nor a block is given; the empty input is \"\", not NULL");
  }
  const std::string_view input(static_cast<const char*>(given.input), given.input_size);
  item.input = AsBytes(input);
  return service::CheckInput(input, limits);
}

absl::StatusOr<monero::Target> OptionalTarget(const rxhash_difficulty& given, const uint8_t* target,
                                              const char* prefix = "") {
  const monero::Difficulty difficulty{{given.low, given.high}};
  if (target == nullptr) return monero::Target(difficulty);
  if (difficulty.IsZero()) return monero::Target::FromBigEndian(LoadBytes<Hash256>(target));
  return absl::InvalidArgumentError(absl::StrCat("give a ", prefix, "difficulty or a ", prefix, "target, not both"));
}

absl::Status SetTargets(const rxhash_item& given, scheduler::Item& item) {
  const auto target = OptionalTarget(given.difficulty, given.target);
  RXHASH_TRY(target);
  if (!target->is_given()) return absl::InvalidArgumentError("no difficulty is given");
  const auto block_target = OptionalTarget(given.block_difficulty, given.block_target, "block ");
  RXHASH_TRY(block_target);
  item.target = *target;
  item.block_target = *block_target;
  if (given.claimed_hash != nullptr) item.claimed_hash = LoadBytes<Hash256>(given.claimed_hash);
  return absl::OkStatus();
}

// An item that is with the scheduler, and what its result will need of it.
struct Accepted {
  size_t index = 0;
  const randomx::Algorithm* algorithm = nullptr;
  ByteSpan input;  // The caller's, or the block's hashing blob.
  std::unique_ptr<monero::Block> block;
};

absl::Status SetBlock(const rxhash_item& given, const service::ItemLimits& limits, scheduler::Item& item,
                      Accepted& accepted) {
  if (given.input != nullptr) return absl::InvalidArgumentError("give an input or a block, not both");
  if (given.block == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat("the block is NULL, but its size is ", given.block_size));
  }
  absl::StatusOr<monero::Block> block =
      service::ReadBlock({static_cast<const char*>(given.block), given.block_size}, limits);
  RXHASH_TRY(block);
  const bool named = given.algorithm != nullptr && *given.algorithm != '\0';
  const auto algorithm = service::AlgorithmOf(*block, named ? item.algorithm : nullptr);
  RXHASH_TRY(algorithm);
  accepted.block = std::make_unique<monero::Block>(*std::move(block));
  item.algorithm = *algorithm;
  item.input = accepted.block->hashing_blob;
  return absl::OkStatus();
}

bool HasBlock(const rxhash_item& given) { return given.block != nullptr || given.block_size != 0; }

rxhash_result ResultOf(const randomx::Algorithm& algorithm, ByteSpan input, const Hash256& hash) {
  rxhash_result result = {.device_index = -1, .has_hash = 1};
  StoreBytes(result.hash, hash);
  StoreBytes(result.commitment, randomx::Commitment(input, hash));
  const monero::Difficulty reached = monero::ReachedDifficulty(randomx::ProofValue(algorithm, input, hash));
  result.reached_difficulty = {reached.words[0], reached.words[1]};
  return result;
}

int32_t NumberOf(scheduler::Verdict verdict) {
  switch (verdict) {
    case scheduler::Verdict::kValid:
      return RXHASH_VERDICT_VALID;
    case scheduler::Verdict::kLowDifficulty:
      return RXHASH_VERDICT_LOW_DIFFICULTY;
    case scheduler::Verdict::kHashMismatch:
      return RXHASH_VERDICT_HASH_MISMATCH;
    case scheduler::Verdict::kNone:
      break;
  }
  return RXHASH_VERDICT_NONE;
}

absl::Status OfItem(size_t index, const absl::Status& cause) {
  absl::Status status(cause.code(), absl::StrCat("item ", index, ": ", cause.message()));
  cause.ForEachPayload([&](absl::string_view name, const absl::Cord& value) { status.SetPayload(name, value); });
  return status;
}

// Keeps as much of a batch with the scheduler as its queue holds, and writes the results as they come back. Only the
// caller's thread touches the caller's memory.
class BatchRun {
 public:
  BatchRun(Call& call, Asked asked, const Array<const rxhash_item>& items, const Array<rxhash_result>& results,
           absl::Status& first_failure)
      : call_(call), asked_(asked), items_(items), results_(results), first_failure_(first_failure) {
    options_.priority = scheduler::PriorityOf(items.size(), options_.priority);
    options_.paced = true;
  }
  BatchRun(const BatchRun&) = delete;
  BatchRun& operator=(const BatchRun&) = delete;

  ~BatchRun() {
    Guard(nullptr, [this] {
      // The newest first, so that no device starts a piece that is about to go.
      for (; !pieces_.empty(); pieces_.pop_back()) pieces_.back().handle.Cancel();
      return absl::OkStatus();
    });
  }

  absl::Status Run() {
    while (true) {
      absl::Status status = AnswerTheRest();
      for (const Piece& piece : pieces_) {
        if (call_.HasArrived(piece.slot->filled) && piece.slot->answer->ok()) WriteResults(piece);
      }
      if (!WithdrawDoubtfulResults() || !status.ok()) return status;
    }
  }

 private:
  using Slot = Mailbox::Slot<scheduler::JobResult>;
  struct Piece {
    std::vector<Accepted> accepted;
    std::shared_ptr<Slot> slot = std::make_shared<Slot>();
    scheduler::Handle handle;
  };

  absl::Status AnswerTheRest() {
    const size_t window = call_.engine().at_start.queues.at(static_cast<size_t>(*options_.priority)).max_hash_count;
    for (next_ = 0; next_ < items_.size();) {
      while (open_count_ >= window) RXHASH_TRY(FinishOldest());
      RXHASH_TRY(SubmitPiece());
    }
    while (!pieces_.empty()) RXHASH_TRY(FinishOldest());
    return absl::OkStatus();
  }

  // When a device is taken out, the scheduler does its hashes again in the jobs that are still open. This extends that
  // to the pieces that have ended, and gives whether there were any such hashes.
  bool WithdrawDoubtfulResults() {
    const std::vector<scheduler::DeviceSnapshot> devices = call_.scheduler().GetSnapshot().devices;
    bool found = false;
    for (const scheduler::DeviceSnapshot& device : devices) {
      for (size_t i = 0; device.state == scheduler::DeviceState::kFailed && i < results_.size(); ++i) {
        const rxhash_result result = *results_.Read(i);
        if (!result.has_hash || result.rechecked) continue;
        const Mode mode = result.mode == RXHASH_MODE_FAST ? Mode::kFast : Mode::kLight;
        if (!scheduler::Execution{devices.at(result.device_index).info, mode}.RestsOn(*device.info)) continue;
        results_.Write(i, {.code = kUnanswered});
        found = true;
      }
    }
    return found;
  }

  absl::StatusOr<scheduler::Item> ReadItem(Accepted& accepted) const {
    const service::ItemLimits& limits = call_.engine().limits;
    const absl::StatusOr<rxhash_item> given = items_.Read(accepted.index);
    RXHASH_TRY(given);
    absl::StatusOr<scheduler::Item> item = KeyedItem(*given, limits);
    RXHASH_TRY(item);
    if (asked_ == Asked::kVerdicts) RXHASH_TRY(SetTargets(*given, *item));
    RXHASH_TRY(HasBlock(*given) ? SetBlock(*given, limits, *item, accepted) : SetInput(*given, limits, *item));
    accepted.algorithm = item->algorithm;
    accepted.input = item->input;
    return item;
  }

  absl::Status SubmitPiece() {
    Piece piece;
    std::vector<scheduler::Item> items;
    for (size_t bytes = 0; next_ < items_.size() && items.size() < kPieceItems && bytes < kPieceBytes; ++next_) {
      RXHASH_TRY(call_.Interruption());
      if (results_.Read(next_)->code != kUnanswered) continue;
      Accepted accepted = {.index = next_};
      const absl::StatusOr<scheduler::Item> item = ReadItem(accepted);
      if (!item.ok()) {
        Fail(next_, item.status());
        continue;
      }
      bytes += item->key.size() + item->input.size();
      items.push_back(*item);
      piece.accepted.push_back(std::move(accepted));
    }
    while (!items.empty()) {
      const auto handle = call_.scheduler().Submit(items, options_, call_.mailbox().Filler(piece.slot));
      if (handle.ok()) {
        piece.handle = *handle;
        open_count_ += items.size();
        pieces_.push_back(std::move(piece));
        break;
      }
      if (scheduler::ReasonOf(handle.status()) != scheduler::Reason::kQueueFull) return handle.status();
      RXHASH_TRY(pieces_.empty() ? call_.Sleep(kFullQueuePause) : FinishOldest());
    }
    return absl::OkStatus();
  }

  absl::Status FinishOldest() {
    const Piece& piece = pieces_.front();
    RXHASH_TRY(call_.Await(piece.slot->filled));
    RXHASH_TRY(*piece.slot->answer);
    WriteResults(piece);
    open_count_ -= piece.accepted.size();
    pieces_.pop_front();
    return absl::OkStatus();
  }

  void WriteResults(const Piece& piece) {
    const std::vector<scheduler::ItemResult>& computed = piece.slot->answer->value();
    for (size_t i = 0; i < piece.accepted.size(); ++i) WriteResult(piece.accepted[i], computed[i]);
  }

  void WriteResult(const Accepted& item, const scheduler::ItemResult& computed) {
    if (!computed.status.ok()) return Fail(item.index, computed.status);
    rxhash_result result = {.device_index = -1};
    if (computed.has_hash()) {
      result = ResultOf(*item.algorithm, item.input, computed.hash);
      const auto& devices = call_.engine().at_start.devices;
      result.device_index =
          std::ranges::find(devices, computed.execution.device, &scheduler::DeviceSnapshot::info) - devices.begin();
      result.mode = computed.execution.mode == Mode::kFast ? RXHASH_MODE_FAST : RXHASH_MODE_LIGHT;
    }
    result.verdict = NumberOf(computed.verdict);
    result.meets_block_difficulty = computed.meets_block_difficulty;
    result.rechecked = computed.rechecked;
    if (item.block != nullptr) {
      StoreBytes(result.block_id, item.block->id);
      result.block_height = item.block->height;
    }
    results_.Write(item.index, result);
  }

  void Fail(size_t index, const absl::Status& cause) {
    results_.Write(index, {.code = CodeOf(cause)});
    if (index > first_failed_) return;
    first_failed_ = index;
    first_failure_ = OfItem(index, cause);
  }

  Call& call_;
  const Asked asked_;
  const Array<const rxhash_item>& items_;
  const Array<rxhash_result>& results_;
  absl::Status& first_failure_;
  scheduler::JobOptions options_ = call_.options();

  size_t first_failed_ = SIZE_MAX;
  size_t next_ = 0;        // The first item that has not been read.
  size_t open_count_ = 0;  // The items of all pieces.
  std::deque<Piece> pieces_;
};

absl::StatusOr<scheduler::NonceRange> ReadRange(const rxhash_item& given, const rxhash_search_range& range,
                                                const service::ItemLimits& limits) {
  absl::StatusOr<scheduler::Item> item = KeyedItem(given, limits);
  RXHASH_TRY(item);
  if (HasBlock(given)) return absl::InvalidArgumentError("a search takes a hashing blob as its input, and no block");
  RXHASH_TRY(SetInput(given, limits, *item));
  const auto target = OptionalTarget(given.difficulty, given.target);
  RXHASH_TRY(target);
  item->target = *target;
  RXHASH_TRY(CheckFlags("rxhash_search_range.flags", range.flags, RXHASH_NONCE_AT_START));
  const bool has_offset = range.nonce_offset != 0 || range.flags == RXHASH_NONCE_AT_START;
  const auto offset = has_offset ? std::optional<int64_t>(range.nonce_offset) : std::nullopt;
  const auto clamped = [](uint64_t number) { return static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX)); };
  return service::NonceRangeOf(*item, offset, clamped(range.first_nonce), clamped(range.nonce_count));
}

}  // namespace

absl::Status RunBatch(Call& call, Asked asked, const Array<const rxhash_item>& items,
                      const Array<rxhash_result>& results, absl::Status& first_failure) {
  return BatchRun(call, asked, items, results, first_failure).Run();
}

absl::Status Search(Call& call, const rxhash_item& item, rxhash_search_range& range,
                    const Array<rxhash_result>& matches) {
  if (matches.size() == 0) return absl::InvalidArgumentError("a search needs room for at least one match");
  const absl::StatusOr<scheduler::NonceRange> nonces = ReadRange(item, range, call.engine().limits);
  RXHASH_TRY(nonces);
  const auto stream = call.scheduler().HashNonces(*nonces, call.options());  // Dropping it cancels the rest.
  RXHASH_TRY(stream);
  std::vector<uint8_t> input(nonces->blob.begin(), nonces->blob.end());
  while (range.searched_count < range.nonce_count) {
    RXHASH_TRY(call.Interruption());
    const auto slot = std::make_shared<Mailbox::Slot<absl::StatusOr<scheduler::NonceChunk>>>();
    (*stream)->Next(call.mailbox().Filler(slot));
    RXHASH_TRY(call.Await(slot->filled));
    const absl::StatusOr<scheduler::NonceChunk>& chunk = *slot->answer;
    RXHASH_TRY(chunk);
    for (const auto& [nonce, hash] : chunk->matches) {
      StoreBytes(&input[nonces->nonce_offset], nonce);
      rxhash_result match = ResultOf(*nonces->algorithm, input, hash);
      match.nonce = nonce;
      match.verdict = nonces->target.is_given() ? RXHASH_VERDICT_VALID : RXHASH_VERDICT_NONE;
      matches.Write(range.match_count++, match);
      range.searched_count = nonce - range.first_nonce + 1;
      if (range.match_count == matches.size()) return absl::OkStatus();
    }
    range.searched_count = chunk->first_nonce - range.first_nonce + chunk->count;
  }
  return absl::OkStatus();
}

absl::Status PrepareKey(Call& call, const rxhash_key& key) {
  const absl::StatusOr<scheduler::Item> item = KeyedItem(key, call.engine().limits);
  RXHASH_TRY(item);
  RXHASH_TRY(CheckFlags("rxhash_key.flags", key.flags, RXHASH_KEY_PIN | RXHASH_KEY_NO_WAIT));
  const scheduler::JobOptions& options = call.options();
  scheduler::KeyRequest request = {.id = keys::KeyId(*item->algorithm, item->key),
                                   .mode = options.mode,
                                   .device = options.device,
                                   .pin = (key.flags & RXHASH_KEY_PIN) != 0,
                                   .client = options.client};
  if (key.pin_seconds != 0) {
    const absl::StatusOr<Duration> pin_time = service::PinTime(request.pin, key.pin_seconds);
    if (!pin_time.ok()) {
      return absl::InvalidArgumentError("rxhash_key.pin_seconds needs RXHASH_KEY_PIN, and is at most ten years");
    }
    request.pin_time = *pin_time;
  }
  if ((key.flags & RXHASH_KEY_NO_WAIT) != 0) return call.scheduler().PrepareKey(request).status();

  const auto slot = std::make_shared<Mailbox::Slot<absl::StatusOr<keys::KeyInfo>>>();
  const auto handle = call.scheduler().PrepareKeyAndWait(request, options.deadline, call.mailbox().Filler(slot));
  RXHASH_TRY(handle);
  absl::Status waited = call.Await(slot->filled);
  if (waited.ok()) return slot->answer->status();
  handle->Cancel();
  return waited;
}

absl::Status ReleaseKey(Call& call, const rxhash_key& key) {
  const absl::StatusOr<scheduler::Item> item = KeyedItem(key, call.engine().limits);
  if (item.ok()) call.scheduler().ReleaseKey(keys::KeyId(*item->algorithm, item->key));
  return item.status();
}

}  // namespace rxhash::library

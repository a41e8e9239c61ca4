#include "client/audit/checks/proof_pool.h"

#include "client/sdk/connection.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

// Monero's keys have 2,048 blocks, and its first 2,112. A key with far more is worth building on several servers.
constexpr size_t kLongestRun = 4096;

// How far the others may get ahead of a slow server. It bounds memory, at some 100 MiB.
constexpr size_t kMostRuns = 128;

// How long a server's keys wait for it, while there are others that could take them.
constexpr std::chrono::milliseconds kPatienceWithOneServer{5000};

// A job has no way to announce that it has failed, so an idle one is asked this often.
constexpr std::chrono::milliseconds kIdleCheck{100};

// A client of just one of the servers that, unlike those of EachServer, rides out a full queue or a lost connection.
absl::StatusOr<client::Client> PatientClient(const Servers& servers, const client::Client& server) {
  client::Options options = client::Connection::Of(servers.all)->options();
  options.servers = {server.address()};
  options.retry_for = std::min(options.retry_for, kPatienceWithOneServer);
  return client::Client::Connect(options);
}

v1::VerifyItem ItemOf(const Candidate& block) {
  v1::VerifyItem item;
  item.set_algorithm(std::string((*monero::AlgorithmForVersion(block.header.major_version))->name));
  item.set_key(block.key.data(), block.key.size());
  item.set_input(block.hashing_blob.data(), block.hashing_blob.size());
  item.set_difficulty(monero::FormatDifficulty(block.difficulty));
  return item;
}

// The client library has checked that the verdict follows from the hash.
Proof ProofOf(const v1::VerifyResult& result, const std::map<std::string, std::string>& devices) {
  if (result.has_error()) return {absl::AbortedError(result.error().message())};
  const auto described = devices.find(result.execution().device());
  return {.valid = result.verdict() == v1::VERDICT_VALID,
          .hash = LoadBytes<Hash256>(result.hash().data()),
          .device = described == devices.end() ? result.execution().device() : described->second};
}

}  // namespace

ProofPool::ProofPool(const Servers& servers, client::CallGroup& calls, Notify notify, OnProof on_proof)
    : servers_(servers),
      notify_(std::move(notify)),
      on_proof_(std::move(on_proof)),
      serving_count_(servers.each.size()),
      interruption_(calls, [this] { Stop(absl::CancelledError("the audit was interrupted")); }) {
  if (servers.each.size() <= 1) {
    feeders_.emplace_back([this] { Stop(Feed(servers_.all)); });
    return;
  }
  for (const client::Client& server : servers.each) {
    feeders_.emplace_back([this, &server] { Serve(PatientClient(servers_, server).value_or(server)); });
  }
}

ProofPool::~ProofPool() { Stop(absl::CancelledError()); }

bool ProofPool::Add(Candidate block) {
  if (!unqueued_.empty()) {
    const Candidate& last = unqueued_.back();
    const bool same_kind = last.key == block.key && last.needs_proof() == block.needs_proof();
    if ((!same_kind || unqueued_.size() == kLongestRun) && !Queue(std::exchange(unqueued_, {}))) return false;
  }
  unqueued_.push_back(std::move(block));
  return true;
}

absl::Status ProofPool::Finish() {
  if (!unqueued_.empty()) Queue(std::exchange(unqueued_, {}));
  MutexLock lock(mutex_);
  while (!stopped() && !runs_.empty()) lock.Wait(changed_);
  return jobs_.status();
}

bool ProofPool::Queue(std::vector<Candidate> blocks) {
  MutexLock lock(mutex_);
  while (!stopped() && (runs_.size() >= kMostRuns || FirstFreeRun())) lock.Wait(changed_);
  if (stopped()) return false;
  Run& run = *runs_.emplace_back(std::make_shared<Run>(Run{.blocks = std::move(blocks)}));
  if (!run.blocks.front().needs_proof()) run.proofs.resize(run.blocks.size());
  Deliver();
  changed_.notify_all();
  return true;
}

std::shared_ptr<ProofPool::Run> ProofPool::FirstFreeRun() const {
  const auto found = std::ranges::find_if(
      runs_, [](const auto& run) { return run->taken_by == nullptr && run->proofs.size() < run->blocks.size(); });
  return found == runs_.end() ? nullptr : *found;
}

// Feeds one of several servers until it fails. The last one to fail then feeds whichever answers.
void ProofPool::Serve(const client::Client& server) {
  const absl::Status failure = Feed(server);
  {
    const MutexLock lock(mutex_);
    if (stopped()) return;
    notify_(absl::StrCat("server ", server.address(), " gets no more keys of its own: ", failure.message()));
    for (const auto& run : runs_) {
      if (run->taken_by == &server) run->taken_by = nullptr;
    }
    changed_.notify_all();
    if (--serving_count_ > 0) return;
  }
  Stop(Feed(servers_.all));
}

// Ends only with an error, which is Cancelled once the pool has stopped.
absl::Status ProofPool::Feed(const client::Client& server) {
  RXHASH_ASSIGN_OR_RETURN(const auto info, server.GetServerInfo());
  DeviceNames devices;
  for (const v1::Device& device : info.devices()) {
    devices[device.name()] = absl::StrCat(device.name(), " (", device.model(), ", rxhashd ", info.version(), ")");
  }
  v1::VerifyRequest defaults;
  *defaults.mutable_routing() = servers_.routing;
  RXHASH_ASSIGN_OR_RETURN(const auto job, client::VerifyJob::Start(server, defaults, servers_.pacing));
  const client::CallGroup::Member member(jobs_, [&job] { job->Cancel(); });
  while (FeedNextRun(server, devices, *job)) {
  }
  return job->Finish();
}

// False once the job has failed or was cancelled.
bool ProofPool::FeedNextRun(const client::Client& server, const DeviceNames& devices, client::VerifyJob& job) {
  std::shared_ptr<Run> run;
  std::span<const Candidate> unproved;
  {
    MutexLock lock(mutex_);
    if (!stopped() && !FirstFreeRun()) lock.Wait(changed_, Clock::Steady().Now() + kIdleCheck);
    run = FirstFreeRun();
    if (run) {
      run->taken_by = &server;
      unproved = std::span(run->blocks).subspan(run->proofs.size());
      changed_.notify_all();
    }
  }
  if (!run) return job.Then([] {});
  const auto record = [this, &devices, run](const v1::VerifyResult& result) {
    const MutexLock lock(mutex_);
    run->proofs.push_back(ProofOf(result, devices));
    Deliver();
  };
  return std::ranges::all_of(unproved, [&](const Candidate& block) { return job.Add(ItemOf(block), record); });
}

void ProofPool::Deliver() {
  while (!runs_.empty()) {
    Run& run = *runs_.front();
    for (; run.delivered_count < run.proofs.size(); ++run.delivered_count) {
      if (stopped()) return;
      if (absl::Status status = on_proof_(run.blocks[run.delivered_count], run.proofs[run.delivered_count]);
          !status.ok()) {
        jobs_.Stop(status);
        changed_.notify_all();
      }
    }
    if (run.delivered_count < run.blocks.size()) return;
    runs_.pop_front();
    changed_.notify_all();
  }
}

void ProofPool::Stop(const absl::Status& cause) {
  const MutexLock lock(mutex_);
  jobs_.Stop(cause);
  changed_.notify_all();
}

}  // namespace rxhash::audit

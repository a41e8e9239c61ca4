// Two servers under light, mixed traffic. One meets each fault once a minute and must not grow; the other is restarted.
#include <grpcpp/create_channel.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "rxhash/v1/rxhash.grpc.pb.h"
#include "tests/bench/load/faults.h"

namespace rxhash::bench {
namespace {

using namespace std::chrono_literals;

// Blobs repeat, so that librandomx can check every answer in a minute.
constexpr uint64_t kSoakBlobCount = 40;
constexpr rlim_t kSoakDescriptors = 256;

struct Resources {
  double resident_mib = 0;
  double thread_count = 0;
  double descriptor_count = 0;
};

Resources ResourcesOf(const Server& server) {
  const std::filesystem::directory_iterator descriptors(absl::StrFormat("/proc/%d/fd", server.process().pid()));
  return {server.ResidentMiB(), server.Status("Threads"), static_cast<double>(std::distance(descriptors, {}))};
}

// The most of the second half, against that of the first. Threads and descriptors come and go with single calls.
bool IsFlat(const std::vector<Resources>& samples) {
  const auto grew_by = [&](double Resources::* field) {
    const auto middle = samples.begin() + std::ssize(samples) / 2;
    return (*std::ranges::max_element(middle, samples.end(), {}, field)).*field -
           (*std::ranges::max_element(samples.begin(), middle, {}, field)).*field;
  };
  return grew_by(&Resources::resident_mib) <= 16 && grew_by(&Resources::thread_count) <= 2 &&
         grew_by(&Resources::descriptor_count) <= 2;
}

// The body of the answer to one call of the HTTP API.
std::string PostOn(const test::RawConnection& connection, const std::string& path, const std::string& body) {
  connection.Send(absl::StrCat("POST ", path, " HTTP/1.1\r\nAuthorization: Bearer ", TokenFolder::kToken,
                               "\r\nContent-Type: application/x.randomx+bin\r\nAccept: application/x.randomx+bin",
                               "\r\nContent-Length: ", body.size(), "\r\n\r\n", body));
  std::string head;
  for (std::string next = " "; !head.ends_with("\r\n\r\n"); head += next) {
    if (!connection.Fill(next, 120s)) throw std::runtime_error("the HTTP connection has ended");
  }
  if (!head.starts_with("HTTP/1.1 20")) throw std::runtime_error(head);
  std::string answer(head.starts_with("HTTP/1.1 200") ? sizeof(Hash256) : 0, '\0');
  connection.Fill(answer, 120s);
  return answer;
}

// Shares, batches and nonce ranges go to both servers, with the client's retries. A stream and an HTTP connection stay
// with the first server and have none, so they must never be cut.
class Traffic {
 public:
  Traffic(const Server& first, const Server& second, Answers& answers)
      : client_(Must(client::Client::Connect(
            {.servers = {first.address(), second.address()}, .token = TokenFolder::kToken, .retry_for = 120s}))),
        stub_(grpc::CreateChannel("ipv4:" + first.address(), grpc::InsecureChannelCredentials())),
        http_(first.process().http_address()),
        answers_(answers) {
    stream_call_.AddMetadata("authorization", std::string("Bearer ") + TokenFolder::kToken);
    stream_ = stub_.VerifyStream(&stream_call_);
    Repeat(200ms, [this](uint64_t key, uint64_t blob) { Verify(key, blob, 1); });
    Repeat(10s, [this](uint64_t key, uint64_t /*blob*/) { Verify(key, 0, kSoakBlobCount); });
    Repeat(5s, [this](uint64_t key, uint64_t /*blob*/) { HashNonces(key); });
    Repeat(500ms, [this](uint64_t key, uint64_t blob) { VerifyOnStream(key, blob); });
    Repeat(500ms, [this](uint64_t key, uint64_t blob) { HashOverHttp(key, blob); });
  }

  void ChangeKey() { ++key_; }

 private:
  void Repeat(Duration pause, const std::function<void(uint64_t key, uint64_t blob)>& step) {
    threads_.emplace_back([=, this](const std::stop_token& stop) {
      for (uint64_t turn = 0; !stop.stop_requested(); ++turn, std::this_thread::sleep_for(pause)) {
        try {
          step(key_, turn % kSoakBlobCount);
        } catch (const std::exception& error) {
          absl::PrintF("  error: %s\n", error.what());
          answers_.AddErrors(1);
        }
      }
    });
  }

  void AddHash(uint64_t key, uint64_t blob, const std::string& hash) {
    v1::VerifyResult result;
    result.set_verdict(v1::VERDICT_VALID);
    result.set_hash(hash);
    answers_.Add(key, blob, result);
  }

  void Verify(uint64_t key, uint64_t first_blob, int count) {
    const v1::VerifyResponse response = Must(client_.Verify(Proofs(NthKey(key), first_blob, count)));
    for (int i = 0; i < count; ++i) answers_.Add(key, first_blob + i, response.results().at(i));
  }

  // The nonce lies over a blob's last four digits, so counting it up gives the blobs 0, 1000, 2000 and so on.
  void HashNonces(uint64_t key) {
    constexpr int64_t kFourZeros = 0x30303030, kCount = 10;
    v1::HashNoncesRequest request;
    request.set_key(NthKey(key));
    request.set_input(NthBlob(0));
    request.set_nonce_offset(std::ssize(request.input()) - 4);
    request.set_first_nonce(kFourZeros);
    request.set_nonce_count(kCount);
    int64_t count = 0;
    Must(client_.HashNonces(request, [&](const v1::HashNoncesResponse& response) {
      for (const v1::NonceResult& result : response.results()) AddHash(key, 1000 * count++, result.hash());
      return true;
    }));
    if (count != kCount) throw std::runtime_error("a nonce range has the wrong length");
  }

  void VerifyOnStream(uint64_t key, uint64_t blob) {
    v1::VerifyStreamRequest request;
    *request.mutable_batch() = Proofs(NthKey(key), blob, 1);
    v1::VerifyStreamResponse response;
    if (!stream_->Write(request) || !stream_->Read(&response)) throw std::runtime_error("the stream has ended");
    answers_.Add(key, blob, response.batch().results().at(0));
  }

  void HashOverHttp(uint64_t key, uint64_t blob) {
    if (std::exchange(http_key_, key) != key) PostOn(http_, "/seed", NthKey(key));
    AddHash(key, blob, PostOn(http_, "/hash", NthBlob(blob)));
  }

  const client::Client client_;
  v1::RxHashService::Stub stub_;
  grpc::ClientContext stream_call_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::VerifyStreamRequest, v1::VerifyStreamResponse>> stream_;
  const test::RawConnection http_;
  std::optional<uint64_t> http_key_;
  Answers& answers_;
  std::atomic<uint64_t> key_ = 0;
  std::vector<std::jthread> threads_;
};

void InjectFaults(const Server& server) {
  const test::ServerProcess& process = server.process();
  {
    std::list<test::RawConnection> idle;
    for (const std::string& address : {process.address(), process.http_address(), process.metrics_address()}) {
      for (rlim_t i = 0; i < kSoakDescriptors + 44; ++i) idle.emplace_back(address);
    }
    std::this_thread::sleep_for(1s);
  }
  for (const auto& [rudeness, count] :
       {std::pair(Rudeness::kUploadWithoutToken, 20), std::pair(Rudeness::kUnfinishedUpload, 20),
        std::pair(Rudeness::kUnreadStream, 2)}) {
    const auto calls = Misbehave(server.address(), rudeness, count);
    std::this_thread::sleep_for(1s);
  }
  for (const std::string method : {"PrepareKey", "HashNonces", "ListKeys"}) {
    test::RawCall call(server.address(), "/rxhash.v1.RxHashService/" + method, TokenFolder::kToken);
    call.SendMessage("\xff\xff\xff");
    std::this_thread::sleep_for(100ms);
  }
  const test::RawConnection unaccepted = [&] {
    const rlimit none{3, kSoakDescriptors};
    prlimit(process.pid(), RLIMIT_NOFILE, &none, nullptr);
    return test::RawConnection(server.address());
  }();
  std::this_thread::sleep_for(1s);
  const rlimit all{kSoakDescriptors, kSoakDescriptors};
  prlimit(process.pid(), RLIMIT_NOFILE, &all, nullptr);
  process.Signal(SIGHUP);
}

}  // namespace

bool Soak(const Settings& settings) {
  const TokenFolder folder;
  std::vector<std::string> flags = {folder.flag(), "--mode=light", "--host-memory=512MiB", "--log-level=debug"};
  mkfifo(folder.Path("log").c_str(), 0600);
  std::optional<Server> second(std::in_place, settings, flags);
  std::vector<std::string> second_flags = flags;
  second_flags.push_back("--listen=" + second->address());
  flags.emplace_back("--http-listen=127.0.0.1:0");
  // Its log is a pipe that nobody reads.
  const Server first(settings, flags,
                     absl::StrCat("ulimit -n ", kSoakDescriptors, "; exec 2<>'", folder.Path("log"), "'"));

  Answers answers;
  std::vector<Resources> samples;
  std::optional<Traffic> traffic(std::in_place, first, *second, answers);
  const Stopwatch watch;
  for (int minute = 1; minute <= std::max(settings.soak_minutes, 2.0); ++minute) {
    watch.SleepUntil(watch.seconds() + 5);
    traffic->ChangeKey();
    InjectFaults(first);
    if (minute % 2 == 1 && second->process().Stop() != 0) throw std::runtime_error("a drain has failed");
    second.reset();  // With SIGKILL, if it is still there.
    second.emplace(settings, second_flags, "exec 2>&-");
    watch.SleepUntil(std::max(60.0 * minute, watch.seconds() + 5));
    const Resources& now = samples.emplace_back(ResourcesOf(first));
    absl::PrintF("  minute %2d: %.0f MiB resident, %.0f threads, %.0f descriptors\n", minute, now.resident_mib,
                 now.thread_count, now.descriptor_count);
  }
  traffic.reset();
  const bool flat = IsFlat(samples);
  PrintTarget("memory, threads and descriptors flat", flat);
  const bool stopped = first.process().Stop() == 0;
  PrintTarget("a clean exit on SIGTERM", stopped);
  return answers.Check() && flat && stopped;
}

}  // namespace rxhash::bench

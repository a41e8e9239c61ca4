// Follows stratum's sessions through a log, so that each submit can be joined to its job.
//
// A submit has only a session's id, a job's id, a nonce and a hash. The blob, the key and the target came earlier, in
// the reply to the login or in a message "job". Job ids are not unique: P2Pool starts them again on each connection,
// and xmrig-proxy gives its miners one id with different targets. So a submit's job is one with its id that came over
// the same connection, either for its session, or for no named session and after its login. If several of those differ,
// which one was meant is not known.
#pragma once

#include <unordered_map>
#include <utility>

#include "client/tables/json_object.h"
#include "client/tables/log_line.h"

namespace rxhash::tables {

// A map that forgets. It has two halves, and when the newer is full it drops the older.
template <typename Value>
class RecentMap {
 public:
  // Null if the key is unknown or forgotten. The pointer outlives one more call of Find or Put, but not two.
  Value* Find(const std::string& key) {
    if (const auto found = newer_.find(key); found != newer_.end()) return &found->second.first;
    auto node = older_.extract(key);
    return node ? &Put(key, std::move(node.mapped().first), node.mapped().second) : nullptr;
  }

  // `bytes` is roughly what the value holds on the heap.
  Value& Put(const std::string& key, Value value, size_t bytes) {
    constexpr size_t kBytesOfAHalf = size_t{128} << 20;
    bytes_ += bytes + key.size() + sizeof(typename Map::value_type);
    if (bytes_ > kBytesOfAHalf) {
      older_ = std::exchange(newer_, {});
      bytes_ = bytes;
    }
    return (newer_[key] = {std::move(value), bytes}).first;
  }

 private:
  using Map = std::unordered_map<std::string, std::pair<Value, size_t>>;
  Map newer_, older_;
  size_t bytes_ = 0;
};

// Whether it has the shape of a JSON-RPC reply.
bool IsReply(const JsonObject& message);

class Sessions {
 public:
  // Sessions go on from one file to the next, as they do when a log is rotated.
  void BeginFile() { file_start_ = time_; }

  // Whether there has been a login, a job or another request that makes this a conversation.
  bool has_begun() const { return time_ > 0; }

  // Takes note of a message that is no share, such as a login, a job or a reply. False for any other object.
  bool Absorb(const JsonObject& message, const Channel& channel, bool names_a_proof);

  // Gives the fields of a submit's row: who sent it, its nonce and its claims, and its job's. Nothing else that the
  // miner wrote counts. If the job is missing or ambiguous the fields lack it, and `fault` says so.
  JsonObject Join(const JsonObject& submit, const Channel& channel, absl::Status& fault);

 private:
  // Times count the messages that were absorbed.
  struct Login {
    int64_t time = 0;
    std::string miner;
  };
  struct PendingLogin {
    int64_t count = 0;  // Requests with one id that await their reply.
    std::string miner;  // Empty if they differ.
  };
  struct Announcement {
    JsonObject job;
    int64_t time = 0;
    int64_t time_of_another = -1;  // When a different job last had this id.
  };

  void NoteLoginRequest(const JsonObject& request, const Channel& channel);
  void NoteReply(const JsonObject& reply, const Channel& channel);
  void NoteJob(const JsonObject& message, const std::string& parents, const std::string& session,
               const Channel& channel);

  int64_t time_ = 0;
  int64_t file_start_ = 0;
  RecentMap<PendingLogin> pending_logins_;
  RecentMap<Login> logins_;
  RecentMap<Announcement> jobs_;
};

}  // namespace rxhash::tables

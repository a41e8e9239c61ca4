#include "client/tables/stratum.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "engine/text/text.h"

namespace rxhash::tables {
namespace {

// `channel` runs from the pool to the miner. The lengths keep one text from passing for two.
std::string KeyOf(const Channel& channel, const std::string& id, const std::string& job_id = "") {
  return absl::StrCat(channel.direction, ",", channel.connection.size(), ",", id.size(), ",", channel.connection, id,
                      job_id);
}

bool AskTheSame(const JsonObject& a, const JsonObject& b) {
  return std::ranges::all_of(std::array{"blob", "target", "difficulty", "seed_hash", "algo"},
                             [&](const char* name) { return a.Find(name) == b.Find(name); });
}

// Some pools save a job and its share as one object.
bool HasAShare(const JsonObject& message) {
  return std::ranges::any_of(message.fields, [](const JsonField& field) { return field.name == "nonce"; });
}

}  // namespace

bool IsReply(const JsonObject& message) {
  return !message.Find("method") && message.Find("id") &&
         std::ranges::any_of(message.fields, [](const JsonField& field) {
           return field.name == "jsonrpc" || field.name == "error" || field.parents == "result." ||
                  field.parents == "error.";
         });
}

bool Sessions::Absorb(const JsonObject& message, const Channel& channel, bool names_a_proof) {
  const std::string method = message.Text("method");
  if (method == "login") {
    NoteLoginRequest(message, channel);
  } else if (HasAShare(message)) {
    return false;
  } else if (method == "job" && message.Find("params.job_id")) {
    NoteJob(message, "params.", message.Text("params.id"), channel);
  } else if (method.empty() && message.Find("result.job.job_id")) {
    NoteReply(message, channel);
    NoteJob(message, "result.job.", message.Text("result.id"), channel);
  } else if (method.empty() && message.Find("result.job_id") && message.Find("result.blob")) {  // The reply to getjob.
    NoteJob(message, "result.", message.Text("result.id"), channel);
  } else if (method != "keepalived" && method != "getjob") {
    if (names_a_proof || !IsReply(message)) return false;
    // Alone, a reply may be that of a failed call whose result should have been a row.
    if (!has_begun() && !(message.Find("result.status") && message.Find("error"))) return false;
    NoteReply(message, channel);
  }
  ++time_;
  return true;
}

void Sessions::NoteLoginRequest(const JsonObject& request, const Channel& channel) {
  const std::string key = KeyOf(channel.Back(), request.Text("id"));
  PendingLogin login{1, request.Text("params.login")};
  if (const PendingLogin* earlier = pending_logins_.Find(key); earlier != nullptr && earlier->count > 0) {
    login = {earlier->count + 1, earlier->miner == login.miner ? login.miner : ""};
  }
  pending_logins_.Put(key, login, login.miner.size());
}

void Sessions::NoteReply(const JsonObject& reply, const Channel& channel) {
  const std::optional<std::string> session = reply.Find("result.id");
  if (!session && reply.Find("result.status")) return;  // It accepts a share, whatever its id.
  Login login{time_};
  if (PendingLogin* request = pending_logins_.Find(KeyOf(channel, reply.Text("id"))); request && request->count > 0) {
    --request->count;
    login.miner = request->miner;
  }
  if (!session) return;
  // Some pools give every session one id. Unless the log tells connections apart, the earlier one may still be open.
  const std::string key = KeyOf(channel, *session);
  const Login* earlier = logins_.Find(key);
  if (earlier != nullptr && channel.connection.empty() && earlier->time >= file_start_) {
    login = {earlier->time, earlier->miner == login.miner ? login.miner : ""};
  }
  logins_.Put(key, login, login.miner.size());
}

void Sessions::NoteJob(const JsonObject& message, const std::string& parents, const std::string& session,
                       const Channel& channel) {
  Announcement now{.time = time_};
  size_t bytes = 0;
  for (const JsonField& field : message.fields) {
    if (field.parents != parents || field.name == "id") continue;
    now.job.fields.push_back({"", field.name, field.value});
    bytes += sizeof field + field.name.size() + field.value.text.size();
  }
  const std::string key = KeyOf(channel, session, now.job.Text("job_id"));
  if (const Announcement* earlier = jobs_.Find(key)) {
    now.time_of_another = AskTheSame(earlier->job, now.job) ? earlier->time_of_another : earlier->time;
  }
  jobs_.Put(key, std::move(now), bytes);
}

JsonObject Sessions::Join(const JsonObject& submit, const Channel& channel, absl::Status& fault) {
  const std::string session = submit.Text("params.id");
  const std::string job_id = submit.Text("params.job_id");
  const Login* known = logins_.Find(KeyOf(channel.Back(), session));
  const Login login = known != nullptr ? *known : Login();
  JsonObject row{{{"", "miner", {login.miner}}, {"", "session", {session}}, {"", "connection", {channel.connection}}}};
  for (const JsonField& field : submit.fields) {
    const bool counts = field.name == "nonce" || field.name == "result" || field.name == "commitment";
    if (counts && field.parents == "params.") row.fields.push_back({"", field.name, field.value});
  }

  const Announcement* found = nullptr;
  bool is_ambiguous = false;
  for (const std::string& addressee : {session, std::string()}) {
    const Announcement* job = jobs_.Find(KeyOf(channel.Back(), addressee, job_id));
    if (job == nullptr || job->time < login.time) continue;
    is_ambiguous |= job->time_of_another >= login.time || (found != nullptr && !AskTheSame(found->job, job->job));
    found = job;
  }
  if (found == nullptr) {
    fault = absl::InvalidArgumentError(
        absl::StrCat("the submit's job ", Excerpt(job_id), " is missing: no earlier line gives it to this session"));
  } else if (is_ambiguous) {
    fault = absl::InvalidArgumentError(absl::StrCat(
        "the submit's job ", Excerpt(job_id),
        " is ambiguous: different jobs have that id, and the log does not say which went to this session"));
  } else {
    row.fields.insert(row.fields.end(), found->job.fields.begin(), found->job.fields.end());
    if (row.Text("nonce").empty()) fault = absl::InvalidArgumentError("the submit has no nonce");
  }
  return row;
}

}  // namespace rxhash::tables

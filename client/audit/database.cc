#include "client/audit/database.h"

#include <csetjmp>
#include <csignal>
#include <mutex>

namespace rxhash::audit {
namespace {

// No entry that we read comes near it. A damaged page may state any size.
constexpr size_t kMaxEntryBytes = size_t{16} << 20;

thread_local sigjmp_buf* guarded_call = nullptr;
struct sigaction earlier_segv;
struct sigaction earlier_bus;

void LeaveGuardedCall() {
  if (guarded_call != nullptr) siglongjmp(*guarded_call, 1);
}

void OnMemoryFault(int signal) {
  LeaveGuardedCall();
  // It is not LMDB's fault, and takes its usual course.
  sigaction(signal, signal == SIGSEGV ? &earlier_segv : &earlier_bus, nullptr);
  raise(signal);
}

void CatchMemoryFaults() {
  struct sigaction action = {};
  action.sa_handler = OnMemoryFault;
  action.sa_flags = SA_NODEFER;  // The jump out of the handler restores no signal mask.
  sigaction(SIGSEGV, &action, &earlier_segv);
  sigaction(SIGBUS, &action, &earlier_bus);
}

// Runs `call`, which reads the mapped file and returns one of LMDB's codes. A fault abandons it, so it must hold no
// lock and nothing that has a destructor. LMDB's readers hold none when the lock file is left out.
template <typename Call>
absl::Status Guarded(const Call& call) {
  static std::once_flag once;
  std::call_once(once, CatchMemoryFaults);
  sigjmp_buf place;
  if (sigsetjmp(place, 0) != 0) {
    guarded_call = nullptr;
    return absl::DataLossError("a page is damaged or lies past the end of the file");
  }
  guarded_call = &place;
  const int code = call();
  guarded_call = nullptr;
  if (code == MDB_SUCCESS) return absl::OkStatus();
  return {code == MDB_NOTFOUND ? absl::StatusCode::kNotFound : absl::StatusCode::kDataLoss, mdb_strerror(code)};
}

MDB_val ValueOf(ByteSpan bytes) { return {bytes.size(), const_cast<uint8_t*>(bytes.data())}; }

absl::Status CopyOut(const MDB_val& mapped, std::vector<uint8_t>& copy) {
  if (mapped.mv_size > kMaxEntryBytes) return absl::DataLossError("an entry has an impossible size");
  copy.resize(mapped.mv_size);
  return Guarded([&] {
    std::copy_n(static_cast<const uint8_t*>(mapped.mv_data), copy.size(), copy.data());
    return MDB_SUCCESS;
  });
}

}  // namespace

absl::Status Snapshot::Cursor::Move(MDB_cursor_op operation, ByteSpan key, ByteSpan value) {
  MDB_val mapped_key = ValueOf(key);
  MDB_val mapped_value = ValueOf(value);
  absl::Status status = Guarded([&] { return mdb_cursor_get(cursor_, &mapped_key, &mapped_value, operation); });
  if (status.ok()) status = CopyOut(mapped_key, entry_.key);
  if (status.ok()) status = CopyOut(mapped_value, entry_.value);
  return status;
}

Snapshot::~Snapshot() {
  for (MDB_cursor* cursor : cursors_) mdb_cursor_close(cursor);
  mdb_txn_abort(transaction_);
  mdb_env_close(environment_);
}

absl::Status Snapshot::Open() {
  constexpr unsigned kTableCount = 4;
  // A table's pages are spread over the whole file, so reading ahead would read it all.
  constexpr unsigned kFlags = MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR | MDB_NORDAHEAD;
  absl::Status status = Guarded([this] {
    int code = mdb_env_create(&environment_);
    if (code == 0) code = mdb_env_set_assert(environment_, [](MDB_env*, const char*) { LeaveGuardedCall(); });
    if (code == 0) code = mdb_env_set_maxdbs(environment_, kTableCount);
    return code == 0 ? mdb_env_open(environment_, file_.c_str(), kFlags, 0) : code;
  });
  if (!status.ok()) return status;
  commit_at_open_ = LastCommit();
  return Guarded([this] { return mdb_txn_begin(environment_, nullptr, MDB_RDONLY, &transaction_); });
}

absl::StatusOr<Snapshot::Cursor> Snapshot::OpenTable(const char* name, MDB_cmp_func* compare_duplicates) {
  MDB_cursor* cursor = nullptr;
  const absl::Status status = Guarded([&] {
    MDB_dbi table = 0;
    int code = mdb_dbi_open(transaction_, name, 0, &table);
    if (code == 0 && compare_duplicates != nullptr) code = mdb_set_dupsort(transaction_, table, compare_duplicates);
    return code == 0 ? mdb_cursor_open(transaction_, table, &cursor) : code;
  });
  if (!status.ok()) return absl::DataLossError("its table " + std::string(name) + ": " + std::string(status.message()));
  cursors_.push_back(cursor);
  return Cursor(cursor);
}

size_t Snapshot::LastCommit() const {
  MDB_envinfo info = {};
  Guarded([&] { return mdb_env_info(environment_, &info); }).IgnoreError();
  return info.me_last_txnid;
}

// A writer reuses no page of the last commit, nor of the one before it.
bool Snapshot::StillCurrent() const { return !commit_at_open_ || LastCommit() == *commit_at_open_; }

}  // namespace rxhash::audit

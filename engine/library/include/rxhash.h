// librxhash: RandomX hashing and verification on a machine's GPUs and CPU, inside your own process. C99 or later.
//
// Errors. A call returns RXHASH_OK or another code. If `error` is not NULL it also gets the code and a message.
// "Could not compute" is always such a code, and never a verdict.
//
// Threads. Any number of threads may use an engine at once. Calls block until they are done.
//
// Memory. The library keeps none of your pointers after a call has returned, but for the log's. The strings that it
// gives you last until the engine is closed.
//
// Structures. Start each from zeros, which are the defaults, and set its `size` to its sizeof. In an array only the
// first element's `size` is read. Later versions add fields at the end alone, so a program keeps working with a newer
// library. An older library refuses a structure in which a field that it does not know is set.
#ifndef RXHASH_H
#define RXHASH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Errors

typedef int32_t rxhash_code;
enum {
  RXHASH_OK = 0,
  RXHASH_INVALID_ARGUMENT = 1,
  RXHASH_UNKNOWN_ALGORITHM = 2,
  RXHASH_TOO_LONG = 3,  // A key, an input or a block is past its limit in rxhash_options.
  RXHASH_MALFORMED_BLOCK = 4,
  RXHASH_UNSUPPORTED_BLOCK = 5,  // Of another chain, from before RandomX, or of a version whose format is unsettled.
  RXHASH_NO_SUCH_DEVICE = 6,
  RXHASH_MODE_UNAVAILABLE = 7,
  RXHASH_KEY_DOES_NOT_FIT = 8,  // The memory budget is too small, or pinned keys fill it.
  RXHASH_OUT_OF_MEMORY = 9,     // Or out of threads. Worth trying again.
  RXHASH_BUSY = 10,             // Too many searches or new keys at once. Worth trying again.
  RXHASH_DEVICE_FAILED = 11,    // And no other device could take over.
  RXHASH_TIMED_OUT = 12,
  RXHASH_CANCELLED = 13,
  RXHASH_CLOSED = 14,  // The engine was closed during the call.
  RXHASH_INTERNAL = 15
};

// This structure alone will never grow.
typedef struct rxhash_error {
  rxhash_code code;
  char message[508];  // Always terminated. Empty for RXHASH_OK.
} rxhash_error;

// Such as "unknown_algorithm". Never NULL.
const char* rxhash_code_name(rxhash_code code);

// Of the library that was loaded, such as "0.3.0".
const char* rxhash_version(void);

// ---- Other chains' algorithms

// Reads a file such as that of rxhashd's --algorithm-file, and checks its known answer, which takes about a second and
// 256 MiB. Every engine that the process opens later serves the algorithm. A new one is refused while an engine is
// open; loading the same one again does nothing. `name` may be NULL, and *name lasts as long as the process.
rxhash_code rxhash_load_algorithm_file(const char* path, const char** name, rxhash_error* error);

// ---- Engines

typedef struct rxhash_engine rxhash_engine;

enum { RXHASH_DEVICE_ANY = 0, RXHASH_DEVICE_CPU = 1, RXHASH_DEVICE_GPU = 2 };

// Light mode takes 256 MiB for a key. Fast mode takes 2,080 MiB more, for its dataset. The hashes are the same.
enum { RXHASH_MODE_AUTO = 0, RXHASH_MODE_LIGHT = 1, RXHASH_MODE_FAST = 2 };

enum { RXHASH_LOG_DEBUG = -1, RXHASH_LOG_INFO = 0, RXHASH_LOG_WARNING = 1, RXHASH_LOG_ERROR = 2 };

// Gets one line of printable ASCII, without a newline. It runs on any thread, but one call at a time, and never after
// rxhash_close has returned. It must be quick, and of the functions that return a code may call only rxhash_cancel.
typedef void (*rxhash_log_function)(void* context, int32_t level, const char* line);

// For rxhash_options.flags.
enum {
  RXHASH_NO_SELF_TEST = 1,         // Do not check each device against known answers before it serves.
  RXHASH_NO_RECHECK_REJECTED = 2,  // Do not recompute on the CPU what a GPU finds invalid,
  RXHASH_NO_RECHECK_BLOCKS = 4,    // or what meets a block difficulty.
  RXHASH_NO_AUDITS = 8,            // Do not recompute a sample of a GPU's other hashes.
  RXHASH_NO_HUGE_PAGES = 16,
  RXHASH_NO_GPU_ASSEMBLER = 32,  // As rxhashd's --gpu-assembler=false.
  RXHASH_NO_CPU_SELF_TEST = 64   // As RXHASH_NO_SELF_TEST, but only if the engine has no GPU.
};

// The defaults are rxhashd's.
typedef struct rxhash_options {
  size_t size;
  int32_t device;  // ANY: the CPU and any GPU. GPU: fail without one; the CPU takes only checks and calls that name it.
  int32_t mode;    // Build datasets when a key's traffic pays for them (AUTO), never (LIGHT), or always (FAST).
  uint32_t flags;
  uint32_t cpu_threads;        // 0: the cores, within the container's limit.
  const char* gpus;            // As rxhashd's --gpus, such as "0,1" or UUIDs. A named GPU must work. NULL: all.
  const char* gpu_placement;   // As rxhashd's --gpu-placement. NULL: chosen from the budget.
  uint64_t host_memory_bytes;  // For caches and datasets. 0: about half of the memory, or of `ulimit -v`.
  uint64_t gpu_memory_bytes;   // On each GPU. 0: nearly all that is free.
  size_t max_key_size;         // 0: 256 bytes.
  size_t max_input_size;       // 0: 64 KiB.
  size_t max_block_size;       // 0: 4 MiB.
  double audit_fraction;       // Up to 1. 0: one hash in a thousand.
  rxhash_log_function log;     // NULL: nothing is logged, anywhere.
  void* log_context;
  int64_t log_level;  // The lowest that is logged.
} rxhash_options;

// Opens the devices and waits until they have passed their self-test. `options` may be NULL. On failure *engine is
// NULL. An engine does not work in the child of a fork.
rxhash_code rxhash_open(const rxhash_options* options, rxhash_engine** engine, rxhash_error* error);

// Ends the calls in progress with RXHASH_CLOSED, waits for them, and frees all that the engine holds but CUDA's own
// contexts. No call on it may start once this one has. NULL is allowed.
rxhash_code rxhash_close(rxhash_engine* engine, rxhash_error* error);

typedef struct rxhash_engine_info {
  size_t size;
  size_t device_count;        // The CPU is device 0.
  const char* device_reason;  // Which kinds of device are in use and why, such as why no GPU is.
} rxhash_engine_info;

typedef struct rxhash_device_info {
  size_t size;
  const char* name;  // "cpu", "gpu0", ...
  const char* model;
  int32_t kind;
  int32_t best_mode;   // The fastest that the options and the budget allow.
  int32_t in_service;  // 0 after a fault has taken it out.
  int32_t checks_only;
  uint64_t full_batch_size;  // So many hashes keep it busy in that mode. Have several times as many in your calls.
  uint64_t hash_count;       // Since the engine was opened.
  uint64_t key_budget_bytes;
  uint64_t key_used_bytes;
} rxhash_device_info;

rxhash_code rxhash_get_engine_info(rxhash_engine* engine, rxhash_engine_info* info, rxhash_error* error);
rxhash_code rxhash_get_device_info(rxhash_engine* engine, size_t index, rxhash_device_info* info, rxhash_error* error);

// ---- How a call runs

// Lets one thread end the calls of others. It may serve any number of calls and engines.
typedef struct rxhash_canceller rxhash_canceller;

rxhash_code rxhash_new_canceller(rxhash_canceller** canceller, rxhash_error* error);

// Every call that has this canceller, now or later, ends with RXHASH_CANCELLED. Not for a signal handler.
rxhash_code rxhash_cancel(rxhash_canceller* canceller, rxhash_error* error);

// Once no call has it. NULL is allowed.
rxhash_code rxhash_free_canceller(rxhash_canceller* canceller, rxhash_error* error);

// Interactive work goes ahead of bulk work. AUTO is interactive for up to 16 items.
enum { RXHASH_PRIORITY_AUTO = 0, RXHASH_PRIORITY_INTERACTIVE = 1, RXHASH_PRIORITY_BULK = 2 };

// Wherever a function takes one, NULL means the defaults.
typedef struct rxhash_call {
  size_t size;
  int32_t device;  // Binding. Rechecks run on the CPU all the same.
  int32_t mode;    // Binding: FAST waits for the dataset.
  int32_t priority;
  uint32_t timeout_ms;  // 0: none.
  const char* client;   // Calls with the same text are served in order, and those with different texts take turns.
  rxhash_canceller* canceller;
} rxhash_call;

// ---- Hashing and verifying

// A number of 128 bits. Zero means that none is given.
typedef struct rxhash_difficulty {
  uint64_t low;
  uint64_t high;
} rxhash_difficulty;

typedef struct rxhash_item {
  size_t size;
  const char* algorithm;  // Such as "rx/2". NULL: "rx/0".
  const void* key;        // Never NULL. The empty key is "" with a size of 0.
  size_t key_size;
  const void* input;  // What is hashed: for a proof of work, the hashing blob. The empty input is "", not NULL.
  size_t input_size;
  const void* block;  // Instead of an input: a whole Monero block, whose version chooses the algorithm.
  size_t block_size;

  // rxhash_hash ignores the rest. A target stands instead of a difficulty. It is the largest value that passes, as 32
  // big-endian bytes.
  rxhash_difficulty difficulty;
  const uint8_t* target;
  rxhash_difficulty block_difficulty;  // Optional, as is its target. See meets_block_difficulty.
  const uint8_t* block_target;
  const uint8_t* claimed_hash;  // Optional: the 32 bytes that the miner says the hash is.
} rxhash_item;

enum {
  RXHASH_VERDICT_NONE = 0,  // Nothing was verified.
  RXHASH_VERDICT_VALID = 1,
  RXHASH_VERDICT_LOW_DIFFICULTY = 2,
  RXHASH_VERDICT_HASH_MISMATCH = 3  // The claimed hash is wrong, whatever the true one reaches.
};

typedef struct rxhash_result {
  size_t size;
  rxhash_code code;  // If it is not RXHASH_OK, the item was not computed, and all below is zero.
  int32_t verdict;
  uint8_t hash[32];
  uint8_t commitment[32];
  rxhash_difficulty reached_difficulty;
  uint8_t block_id[32];   // Of an item that is a block,
  uint64_t block_height;  // as its miner transaction states it.
  uint32_t nonce;         // Of a match of rxhash_search.
  int32_t device_index;   // What computed the hash, and in which mode. A match has -1 and AUTO.
  int32_t mode;
  uint8_t has_hash;                // 0 for a claim that failed on its commitment, for which RandomX need not run.
  uint8_t meets_block_difficulty;  // Only ever 1 for a valid proof.
  uint8_t rechecked;               // The CPU has confirmed or replaced a GPU's hash.
  uint8_t unused;
} rxhash_result;

// Each writes results[i] for items[i]. The items may differ in key and algorithm, and there may be any number of them:
// a call waits for room in the engine's queue. Keep each key's items side by side.
//
// The call returns RXHASH_OK only if every item was computed. An invalid proof is a verdict, and no failure. One item's
// failure does not stop the others: the call then returns the first such code, with the item's index in the message. If
// the whole call ends early, the results that had come back stand, and the others get the call's code. They come back
// up to 1,024 at a time. If a device is taken out during the call, its hashes are done again or fail.
rxhash_code rxhash_hash(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* items, size_t count,
                        rxhash_result* results, rxhash_error* error);
rxhash_code rxhash_verify(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* items, size_t count,
                          rxhash_result* results, rxhash_error* error);

// ---- Searching nonces

// For rxhash_search_range.flags.
enum { RXHASH_NONCE_AT_START = 1 };  // A nonce_offset of 0 means the input's first byte.

typedef struct rxhash_search_range {
  size_t size;
  uint32_t nonce_offset;  // Where the input has its four little-endian bytes. 0: the algorithm's usual place.
  uint32_t flags;
  uint64_t first_nonce;
  uint64_t nonce_count;  // At least 1. The range ends at or before 2^32.

  // The call sets these, even if it fails. To go on, start again after the nonces that were searched.
  uint64_t searched_count;
  uint64_t match_count;
} rxhash_search_range;

// Hashes the item's input with each nonce of the range, and writes those that meet its difficulty or target to
// `matches`, in order. With neither, every nonce is a match. Stops early, with RXHASH_OK, at `capacity` matches.
// It ignores the item's block difficulty and claimed hash.
rxhash_code rxhash_search(rxhash_engine* engine, const rxhash_call* call, const rxhash_item* item,
                          rxhash_search_range* range, rxhash_result* matches, size_t capacity, rxhash_error* error);

// ---- Keys

// For rxhash_key.flags.
enum {
  RXHASH_KEY_PIN = 1,     // Keep it until it is released, or until pin_seconds have passed.
  RXHASH_KEY_NO_WAIT = 2  // Return as soon as its build is queued.
};

typedef struct rxhash_key {
  size_t size;
  const char* algorithm;  // These three are as in rxhash_item.
  const void* key;
  size_t key_size;
  uint32_t flags;
  uint32_t pin_seconds;  // 0: no limit.
} rxhash_key;

// Builds a key ahead of its work, for the call's device and mode. This is never required. Neither a timeout nor a
// cancellation stops the build.
rxhash_code rxhash_prepare_key(rxhash_engine* engine, const rxhash_call* call, const rxhash_key* key,
                               rxhash_error* error);

// Unpins a key, and frees it as soon as no work needs it. A key that the engine does not have is no error.
rxhash_code rxhash_release_key(rxhash_engine* engine, const rxhash_key* key, rxhash_error* error);

#ifdef __cplusplus
}
#endif

#endif

// rxhash.node: librxhash's functions as promises, and the engine's knowledge of algorithms and blocks, with which the
// Client checks a server's answers. It uses only Node-API 8, so one file serves every Node.js from 20.
//
// Each function takes one object; native.js has their shapes. A promise gives {code, message, value}, where the code is
// the library's. So a failure is no rejection here.
#include <rxhash.h>

#include <map>
#include <memory>

#include "client/node/addon/items.h"
#include "client/node/addon/runner.h"
#include "engine/monero/block.h"
#include "engine/randomx/algorithm.h"

namespace rxhash::node {
namespace {

// Closes the engine when its last holder lets go, so no call can start on one that is closing.
using SharedEngine = std::shared_ptr<rxhash_engine>;

// What one JavaScript thread has. Engines and calls go by numbers that the package chooses.
struct State : std::enable_shared_from_this<State> {
  explicit State(napi_env env) : runner(env) {}

  Runner runner;
  std::map<int64_t, SharedEngine> engines;
  std::map<int64_t, std::shared_ptr<rxhash_canceller>> cancellers;
};

Runner::Finish Outcome(const rxhash_error& error, Runner::Finish value = Value::Null) {
  return [error, value = std::move(value)](napi_env env) {
    return Value::Object(env, {{"code", Value::Text(env, rxhash_code_name(error.code))},
                               {"message", Value::Text(env, error.message)},
                               {"value", value(env)}});
  };
}

// The library's warnings, such as the loss of a GPU, become the process's.
void EmitWarning(void* state, int32_t /*level*/, const char* line) {
  static_cast<State*>(state)->runner.Post([text = std::string(line)](napi_env env) {
    const Value process = Value::Make(env, napi_get_global)["process"];
    const napi_value arguments[] = {Value::Text(env, text).handle(), Value::Text(env, "RxHashWarning").handle()};
    Value::Make(env, napi_call_function, process.handle(), process["emitWarning"].handle(), 2, arguments);
  });
}

Value Open(State& state, const Value& given) {
  const rxhash_options settings = {.size = sizeof settings,
                                   .device = static_cast<int32_t>(given["device"].AsInteger()),
                                   .mode = static_cast<int32_t>(given["mode"].AsInteger()),
                                   .flags = RXHASH_NO_CPU_SELF_TEST,
                                   .cpu_threads = static_cast<uint32_t>(given["threads"].AsInteger()),
                                   .host_memory_bytes = static_cast<uint64_t>(given["memoryBytes"].AsInteger()),
                                   .gpu_memory_bytes = static_cast<uint64_t>(given["gpuMemoryBytes"].AsInteger()),
                                   .log = EmitWarning,
                                   .log_context = &state,
                                   .log_level = RXHASH_LOG_WARNING};
  const auto gpus = given["gpus"].IsGiven() ? std::optional(given["gpus"].AsText()) : std::nullopt;
  return state.runner.Start([&state, settings, gpus, number = given["engine"].AsInteger()] {
    rxhash_options options = settings;
    if (gpus) options.gpus = gpus->c_str();
    rxhash_engine* opened = nullptr;
    rxhash_error error;
    if (rxhash_open(&options, &opened, &error) != RXHASH_OK) return Outcome(error);
    // The engine's log needs the state for as long as the engine lasts.
    const SharedEngine engine(opened, [logged_to = state.shared_from_this()](auto* it) { rxhash_close(it, nullptr); });
    return Outcome(error, [&state, number, engine](napi_env env) {
      state.engines[number] = engine;
      return Value::Null(env);
    });
  });
}

// The package calls this only after the engine's last call has ended.
Value Close(State& state, const Value& given) {
  auto engine = std::make_shared<SharedEngine>(std::move(state.engines.at(given["engine"].AsInteger())));
  state.engines.erase(given["engine"].AsInteger());
  return state.runner.Start([engine] {
    engine->reset();
    return Outcome({});
  });
}

Value LoadAlgorithmFile(State& state, const Value& given) {
  return state.runner.Start([path = given["path"].AsText()] {
    rxhash_error error;
    rxhash_load_algorithm_file(path.c_str(), nullptr, &error);
    return Outcome(error);
  });
}

Value Devices(State& state, const Value& given) {
  napi_env env = given.env();
  rxhash_engine* engine = state.engines.at(given["engine"].AsInteger()).get();
  rxhash_error error;
  rxhash_engine_info info = {sizeof info};
  if (rxhash_get_engine_info(engine, &info, &error) != RXHASH_OK) throw std::runtime_error(error.message);
  return Value::Array(env, info.device_count, [&](size_t index) {
    rxhash_device_info device = {sizeof device};
    if (rxhash_get_device_info(engine, index, &device, &error) != RXHASH_OK) throw std::runtime_error(error.message);
    return Value::Object(env, {{"name", Value::Text(env, device.name)},
                               {"model", Value::Text(env, device.model)},
                               {"inService", Value::Boolean(env, device.in_service != 0)},
                               {"checksOnly", Value::Boolean(env, device.checks_only != 0)},
                               {"fullBatchSize", Value::Number(env, device.full_batch_size)}});
  });
}

// Starts `work` with the engine, the call's options and its items. `cancel` can end it until its promise is settled.
Value StartCall(State& state, const Value& given,
                std::function<Runner::Finish(rxhash_engine*, const rxhash_call&, std::shared_ptr<const Items>)> work) {
  rxhash_call call = {.size = sizeof call,
                      .device = static_cast<int32_t>(given["device"].AsInteger()),
                      .mode = static_cast<int32_t>(given["mode"].AsInteger()),
                      .priority = given["bulk"].AsBoolean() ? RXHASH_PRIORITY_BULK : RXHASH_PRIORITY_AUTO,
                      .timeout_ms = static_cast<uint32_t>(given["timeoutMs"].AsInteger())};
  const auto items = std::make_shared<const Items>(given["items"]);
  // Not shared with the call, which could otherwise be its last holder and close it on the event loop.
  rxhash_engine* engine = state.engines.at(given["engine"].AsInteger()).get();
  if (rxhash_new_canceller(&call.canceller, nullptr) != RXHASH_OK) throw std::bad_alloc();
  const int64_t number = given["call"].AsInteger();
  state.cancellers[number].reset(call.canceller, [](auto* it) { rxhash_free_canceller(it, nullptr); });
  return state.runner.Start([&state, number, engine, call, items, work = std::move(work)]() -> Runner::Finish {
    return [&state, number, finish = work(engine, call, items)](napi_env env) {
      state.cancellers.erase(number);
      return finish(env);
    };
  });
}

Value Cancel(State& state, const Value& given) {
  const auto found = state.cancellers.find(given["call"].AsInteger());
  if (found != state.cancellers.end()) rxhash_cancel(found->second.get(), nullptr);
  return Value::Null(given.env());
}

// An item that was not computed gives null.
template <bool kVerifies>
Value Batch(State& state, const Value& given) {
  return StartCall(state, given, [](rxhash_engine* engine, const rxhash_call& call, std::shared_ptr<const Items> copy) {
    const std::vector<rxhash_item>& items = copy->items();
    std::vector<rxhash_result> results(items.size(), {sizeof(rxhash_result)});
    rxhash_error error;
    (kVerifies ? rxhash_verify : rxhash_hash)(engine, &call, items.data(), items.size(), results.data(), &error);
    return Outcome(error, [copy, results = std::move(results)](napi_env env) {
      return Value::Array(env, results.size(), [&](size_t i) {
        return kVerifies ? VerdictOf(env, copy->items()[i], results[i]) : HashOf(env, results[i]);
      });
    });
  });
}

Value Search(State& state, const Value& given) {
  rxhash_search_range asked = {.size = sizeof asked,
                               .first_nonce = static_cast<uint64_t>(given["first"].AsInteger()),
                               .nonce_count = static_cast<uint64_t>(given["count"].AsInteger())};
  if (given["offset"].IsGiven()) {
    asked.nonce_offset = given["offset"].AsInteger();
    if (asked.nonce_offset == 0) asked.flags = RXHASH_NONCE_AT_START;
  }
  return StartCall(state, given, [asked](rxhash_engine* engine, const rxhash_call& call, const auto& copy) {
    rxhash_search_range range = asked;
    std::vector<rxhash_result> matches(range.nonce_count, {sizeof(rxhash_result)});
    rxhash_error error;
    rxhash_search(engine, &call, &copy->items().at(0), &range, matches.data(), matches.size(), &error);
    return Outcome(error, [count = range.match_count, matches = std::move(matches)](napi_env env) {
      return Value::Array(env, count, [&](size_t i) { return MatchOf(env, matches[i]); });
    });
  });
}

rxhash_key KeyOf(const Items& copy, uint32_t flags = 0, uint32_t pin_seconds = 0) {
  const rxhash_item& item = copy.items().at(0);
  return {sizeof(rxhash_key), item.algorithm, item.key, item.key_size, flags, pin_seconds};
}

Value PrepareKey(State& state, const Value& given) {
  const uint32_t flags =
      (given["pin"].AsBoolean() ? RXHASH_KEY_PIN : 0) | (given["wait"].AsBoolean() ? 0 : RXHASH_KEY_NO_WAIT);
  const uint32_t pin_seconds = given["pinSeconds"].AsInteger();
  return StartCall(state, given, [=](rxhash_engine* engine, const rxhash_call& call, const auto& copy) {
    const rxhash_key key = KeyOf(*copy, flags, pin_seconds);
    rxhash_error error;
    rxhash_prepare_key(engine, &call, &key, &error);
    return Outcome(error);
  });
}

Value ReleaseKey(State& state, const Value& given) {
  return StartCall(state, given, [](rxhash_engine* engine, const rxhash_call&, const auto& copy) {
    const rxhash_key key = KeyOf(*copy);
    rxhash_error error;
    rxhash_release_key(engine, &key, &error);
    return Outcome(error);
  });
}

Value FindAlgorithm(State& /*state*/, const Value& given) {
  napi_env env = given.env();
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(given["name"].AsText());
  if (algorithm == nullptr) return Value::Null(env);
  const std::optional<uint32_t>& offset = algorithm->nonce_offset;
  return Value::Object(env, {{"name", Value::Text(env, algorithm->name)},
                             {"nonceOffset", offset ? Value::Number(env, *offset) : Value::Null(env)},
                             {"byCommitment", Value::Boolean(env, algorithm->proves_by_commitment)},
                             {"bigEndian", Value::Boolean(env, algorithm->big_endian)}});
}

Value Commitment(State& /*state*/, const Value& given) {
  const std::string hash = given["hash"].AsBytes();
  if (hash.size() != sizeof(Hash256)) throw std::runtime_error("a hash is not 32 bytes long");
  const std::string data = given["data"].AsBytes();
  return Value::Buffer(given.env(), randomx::Commitment(AsBytes(data), LoadBytes<Hash256>(hash.data())));
}

Value ReadBlock(State& /*state*/, const Value& given) {
  napi_env env = given.env();
  const std::string bytes = given["block"].AsBytes();
  const absl::StatusOr<monero::Block> block = monero::ParseBlock(AsBytes(bytes));
  if (!block.ok()) return Value::Null(env);
  const absl::StatusOr<const randomx::Algorithm*> algorithm = monero::AlgorithmForVersion(block->major_version);
  if (!algorithm.ok()) return Value::Null(env);
  return Value::Object(env, {{"id", Value::Buffer(env, block->id)},
                             {"height", Value::Number(env, block->height)},
                             {"hashingBlob", Value::Buffer(env, block->hashing_blob)},
                             {"algorithm", Value::Text(env, (*algorithm)->name)}});
}

template <Value (*kFunction)(State&, const Value&)>
napi_property_descriptor Export(const char* name, State& state) {
  const auto enter = [](napi_env env, napi_callback_info info) -> napi_value {
    try {
      size_t count = 1;
      napi_value argument = nullptr;
      void* data = nullptr;
      Check(napi_get_cb_info(env, info, &count, &argument, nullptr, &data));
      return kFunction(*static_cast<State*>(data), Value(env, argument)).handle();
    } catch (const std::exception& error) {
      napi_throw_error(env, nullptr, error.what());
      return nullptr;
    }
  };
  return {.utf8name = name, .method = enter, .data = &state};
}

// When a worker ends, or the program runs out of work. process.exit() skips it, and the library allows that.
void CleanUp(void* holder) {
  const std::unique_ptr<std::shared_ptr<State>> owned(static_cast<std::shared_ptr<State>*>(holder));
  State& state = **owned;
  for (const auto& [number, canceller] : state.cancellers) rxhash_cancel(canceller.get(), nullptr);
  state.runner.Stop();
  state.engines.clear();
}

void Register(napi_env env, napi_value exports) {
  auto* holder = new std::shared_ptr<State>(std::make_shared<State>(env));
  // Hooks run from the last to the first, so this one runs while the runner's queue still exists.
  Check(napi_add_env_cleanup_hook(env, CleanUp, holder));
  State& state = **holder;
  const napi_property_descriptor functions[] = {Export<Open>("open", state),
                                                Export<Close>("close", state),
                                                Export<LoadAlgorithmFile>("loadAlgorithmFile", state),
                                                Export<Devices>("devices", state),
                                                Export<Cancel>("cancel", state),
                                                Export<Batch<false>>("hash", state),
                                                Export<Batch<true>>("verify", state),
                                                Export<Search>("search", state),
                                                Export<PrepareKey>("prepareKey", state),
                                                Export<ReleaseKey>("releaseKey", state),
                                                Export<FindAlgorithm>("findAlgorithm", state),
                                                Export<Commitment>("commitment", state),
                                                Export<ReadBlock>("readBlock", state)};
  Check(napi_define_properties(env, exports, std::size(functions), functions));
}

}  // namespace
}  // namespace rxhash::node

NAPI_MODULE_INIT() {
  try {
    rxhash::node::Register(env, exports);
  } catch (const std::exception& error) {
    napi_throw_error(env, nullptr, error.what());
  }
  return exports;
}

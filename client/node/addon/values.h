// JavaScript's values, read and made through Node-API. Only the package's own code calls the addon, and it has checked
// its caller's arguments, so a value of the wrong type is simply thrown as a fault.
#pragma once

#include <node_api.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace rxhash::node {

inline void Check(napi_status status) {
  if (status != napi_ok) throw std::runtime_error("Node-API failed with status " + std::to_string(status));
}

// Lasts until the current call from JavaScript returns, and may be used only on that thread.
class Value {
 public:
  Value(napi_env env, napi_value handle) : env_(env), handle_(handle) {}

  // Calls a function of Node-API whose last argument takes the value that it makes.
  template <typename Function, typename... Arguments>
  static Value Make(napi_env env, Function function, Arguments... arguments) {
    napi_value handle = nullptr;
    Check(function(env, arguments..., &handle));
    return {env, handle};
  }

  static Value Null(napi_env env) { return Make(env, napi_get_null); }
  static Value Boolean(napi_env env, bool value) { return Make(env, napi_get_boolean, value); }
  static Value Number(napi_env env, double value) { return Make(env, napi_create_double, value); }
  static Value Text(napi_env env, std::string_view text) {
    return Make(env, napi_create_string_utf8, text.data(), text.size());
  }
  static Value Buffer(napi_env env, std::span<const uint8_t> bytes) {
    return Make(env, napi_create_buffer_copy, bytes.size(), bytes.data(), nullptr);
  }
  static Value BigInt(napi_env env, uint64_t low, uint64_t high) {
    const uint64_t words[] = {low, high};
    return Make(env, napi_create_bigint_words, 0, 2, words);
  }
  static Value Object(napi_env env, std::initializer_list<std::pair<const char*, Value>> fields) {
    const Value object = Make(env, napi_create_object);
    for (const auto& [name, value] : fields) Check(napi_set_named_property(env, object.handle_, name, value.handle_));
    return object;
  }
  // `element` takes an index and gives a Value.
  template <typename Function>
  static Value Array(napi_env env, size_t count, const Function& element) {
    const Value array = Make(env, napi_create_array_with_length, count);
    for (size_t i = 0; i < count; ++i) Check(napi_set_element(env, array.handle_, i, element(i).handle_));
    return array;
  }

  napi_env env() const { return env_; }
  napi_value handle() const { return handle_; }

  Value operator[](const char* name) const { return Make(env_, napi_get_named_property, handle_, name); }
  Value At(uint32_t index) const { return Make(env_, napi_get_element, handle_, index); }

  napi_valuetype Type() const { return Read<napi_valuetype>(napi_typeof); }
  bool IsGiven() const { return Type() != napi_undefined; }
  uint32_t Length() const { return Read<uint32_t>(napi_get_array_length); }
  bool AsBoolean() const { return Read<bool>(napi_get_value_bool); }
  int64_t AsInteger() const { return Read<int64_t>(napi_get_value_int64); }

  std::string AsText() const {
    size_t size = 0;
    Check(napi_get_value_string_utf8(env_, handle_, nullptr, 0, &size));
    std::string text(size, '\0');
    Check(napi_get_value_string_utf8(env_, handle_, text.data(), size + 1, &size));
    return text;
  }

  // A copy of a Buffer.
  std::string AsBytes() const {
    void* data = nullptr;
    size_t size = 0;
    Check(napi_get_buffer_info(env_, handle_, &data, &size));
    return size == 0 ? std::string() : std::string(static_cast<const char*>(data), size);
  }

  // The low and high words of a BigInt of up to 128 bits.
  std::pair<uint64_t, uint64_t> AsWords() const {
    uint64_t words[2] = {};
    size_t count = 2;
    int sign = 0;
    Check(napi_get_value_bigint_words(env_, handle_, &sign, &count, words));
    return {words[0], words[1]};
  }

 private:
  template <typename T, typename Function>
  T Read(Function function) const {
    T value{};
    Check(function(env_, handle_, &value));
    return value;
  }

  napi_env env_;
  napi_value handle_;
};

}  // namespace rxhash::node

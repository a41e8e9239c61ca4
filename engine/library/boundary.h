// What crosses between C and C++: structures that may be older or newer than ours, errors, and no exception.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/crypto/bytes.h"
#include "engine/system/status.h"
#include "rxhash.h"

namespace rxhash::library {

// Each structure's name, and its size in the first release, which is the least that a program can have.
struct Shape {
  const char* name;
  size_t first_size;
};
template <typename T>
inline constexpr Shape kShape = {};
template <>
inline constexpr Shape kShape<rxhash_options> = {"rxhash_options", 112};
template <>
inline constexpr Shape kShape<rxhash_engine_info> = {"rxhash_engine_info", 24};
template <>
inline constexpr Shape kShape<rxhash_device_info> = {"rxhash_device_info", 72};
template <>
inline constexpr Shape kShape<rxhash_call> = {"rxhash_call", 40};
template <>
inline constexpr Shape kShape<rxhash_item> = {"rxhash_item", 120};
template <>
inline constexpr Shape kShape<rxhash_result> = {"rxhash_result", 152};
template <>
inline constexpr Shape kShape<rxhash_search_range> = {"rxhash_search_range", 48};
template <>
inline constexpr Shape kShape<rxhash_key> = {"rxhash_key", 40};

// The size that the structure at `first` states. Fails if it is NULL, or if no release has that size.
absl::StatusOr<size_t> StatedSize(const void* first, Shape shape);

// Copies as much as both have, and fills the rest of `to` with zeros.
void CopyFields(ByteSpan from, std::span<uint8_t> to);

absl::Status CheckUnknownFields(ByteSpan given, size_t known_size, Shape shape);

// The caller's array of a structure T, whose elements have the size that the first one states.
template <typename T>
class Array {
  using Value = std::remove_const_t<T>;
  using Byte = std::conditional_t<std::is_const_v<T>, const uint8_t, uint8_t>;
  static_assert(kShape<Value>.first_size != 0 && kShape<Value>.first_size <= sizeof(Value));

 public:
  // `first` may be NULL if `count` is zero.
  static absl::StatusOr<Array> Of(T* first, size_t count = 1) {
    RXHASH_ASSIGN_OR_RETURN(const size_t size, count == 0 ? sizeof(Value) : StatedSize(first, kShape<Value>));
    if (count > PTRDIFF_MAX / size) return absl::InvalidArgumentError("no array has so many elements");
    return Array(reinterpret_cast<Byte*>(first), size, count);
  }

  size_t size() const { return count_; }

  absl::StatusOr<Value> Read(size_t index) const {
    RXHASH_RETURN_IF_ERROR(CheckUnknownFields(At(index), sizeof(Value), kShape<Value>));
    Value value;
    CopyFields(At(index), {reinterpret_cast<uint8_t*>(&value), sizeof value});
    return value;
  }

  void Write(size_t index, Value value) const {
    value.size = stride_;
    CopyFields(BytesOf(value), At(index));
  }

 private:
  Array(Byte* bytes, size_t stride, size_t count) : bytes_(bytes), stride_(stride), count_(count) {}
  std::span<Byte> At(size_t index) const { return {bytes_ + index * stride_, stride_}; }

  Byte* bytes_;
  size_t stride_;
  size_t count_;
};

template <typename T>
absl::StatusOr<T> Read(const T* given) {
  const absl::StatusOr<Array<const T>> array = Array<const T>::Of(given);
  return array.ok() ? array->Read(0) : array.status();
}

// NULL gives the defaults.
template <typename T>
absl::StatusOr<T> ReadOptional(const T* given) {
  return given != nullptr ? Read(given) : T{};
}

template <typename T>
absl::Status Write(T* to, const T& value) {
  const absl::StatusOr<Array<T>> array = Array<T>::Of(to);
  if (array.ok()) array->Write(0, value);
  return array.status();
}

// Sets `target` to the choice that a field's number stands for, counted from zero.
template <typename T>
absl::Status Choose(T& target, const char* field, int64_t number,
                    std::initializer_list<std::type_identity_t<T>> choices) {
  if (number < 0 || number >= std::ssize(choices)) {
    return absl::InvalidArgumentError(std::string(field) + " has the unknown value " + std::to_string(number));
  }
  target = choices.begin()[number];
  return absl::OkStatus();
}

inline absl::Status CheckFlags(const char* field, uint32_t flags, uint32_t known) {
  if ((flags & ~known) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(std::string(field) + " has an unknown flag");
}

rxhash_code CodeOf(const absl::Status& status);

// Runs `work`, and turns its failure or its exception into a code and a message.
rxhash_code Guard(rxhash_error* error, absl::FunctionRef<absl::Status()> work) noexcept;

}  // namespace rxhash::library

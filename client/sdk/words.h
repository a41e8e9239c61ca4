// The API's enums as words, such as "low_difficulty".
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>

#include "absl/strings/ascii.h"

namespace rxhash::client {

// In lower case and without the enum's prefix. An unspecified value is empty, and an unknown one is its number.
template <typename Enum>
std::string Word(Enum value) {
  const auto* type = google::protobuf::GetEnumDescriptor<Enum>();
  const auto* known = type->FindValueByNumber(value);
  if (known == nullptr) return std::to_string(value);
  const size_t prefix_size = type->value(0)->name().rfind('_') + 1;
  return value == 0 ? "" : absl::AsciiStrToLower(known->name().substr(prefix_size));
}

}  // namespace rxhash::client

// Passing an error up to the caller, so that a function shows only the lines that do its work.
//
//   RXHASH_RETURN_IF_ERROR(CheckKey(key));
//   RXHASH_ASSIGN_OR_RETURN(const Block block, ParseBlock(blob));
//
// Abseil has the types but, in Debian's version, no such macros.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns from the enclosing function if an absl::Status is not OK.
#define RXHASH_RETURN_IF_ERROR(...)                                                            \
  do {                                                                                         \
    if (absl::Status rxhash_status = (__VA_ARGS__); !rxhash_status.ok()) return rxhash_status; \
  } while (false)

// Gives `target`, a variable or its declaration, the value of an absl::StatusOr, or returns its error from the
// enclosing function. It expands to several statements, so it needs braces under an `if` or a loop.
#define RXHASH_ASSIGN_OR_RETURN(target, ...) \
  RXHASH_ASSIGN_THROUGH(RXHASH_NUMBERED(rxhash_result_, __COUNTER__), target, __VA_ARGS__)

// In a function that checks a type's invariants: returns an error that quotes the condition, if it is false.
#define RXHASH_INVARIANT(...)                                                                \
  do {                                                                                       \
    if (!(__VA_ARGS__)) return absl::InternalError("an invariant is broken: " #__VA_ARGS__); \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot stand in parentheses.
#define RXHASH_ASSIGN_THROUGH(result, target, ...) \
  auto result = (__VA_ARGS__);                     \
  if (!result.ok()) return result.status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define RXHASH_NUMBERED(name, number) RXHASH_JOINED(name, number)
#define RXHASH_JOINED(name, number) name##number

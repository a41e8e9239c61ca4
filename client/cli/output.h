// What the program prints.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/sdk/words.h"
#include "engine/text/text.h"

namespace rxhash::cli {

using client::Word;

// Named values in order: one line of output.
class Record {
 public:
  Record& Text(std::string name, std::string value);
  Record& Count(std::string name, int64_t value);
  Record& Flag(std::string name, bool value);
  Record& Number(std::string name, double value, int decimals);
  Record& Raw(std::string name, std::string json);
  Record& Append(const Record& other);

  // Empty texts are left out of JSON, and are "-" in the other forms.
  std::string Json() const;
  std::vector<std::string> Names() const;
  std::vector<std::string> Values() const;
  std::string TabSeparated() const;

 private:
  struct Field {
    std::string name;
    std::string text;
    bool quoted;
  };
  std::vector<Field> fields_;
};

// What --json prints for a call that failed.
Record FailureRecord(const absl::Status& status);

// Writes a line to standard output at once. False if it could not be written.
bool PrintLine(std::string_view line);

// Fails if any line could not be written.
absl::Status OutputStatus();

// Writes "rxhash: " and the message to standard error.
void Warn(std::string_view message);

// The same, with what to do if the failure is one to connect.
void WarnOfFailure(const std::string& message);

// Shows `line` at the foot of the terminal on standard error, below whatever is printed later. Empty removes it.
void ShowStatusLine(std::string line);

// The records as aligned columns under their names. All have the same names.
std::string Columns(const std::vector<Record>& records);

std::string MessageOf(const absl::Status& status);

}  // namespace rxhash::cli

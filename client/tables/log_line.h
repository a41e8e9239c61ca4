// What the text before the JSON says in a line of a log. These are XMRig's, and then Miningcore's:
//
//   [2026-03-04 10:00:01.037] [pool.example:3333] send (174 bytes): "{"id":2,"method":"submit",...}"
//   [2026-03-04 10:00:01.0740] [D] [xmr1] [0HN4K] [NET] Received data: {"id":2,"method":"submit",...}
#pragma once

#include <string>
#include <string_view>

namespace rxhash::tables {

// Where a message went, as far as the log says.
struct Channel {
  std::string connection;  // Empty if the log names none.
  int direction = 0;       // 1 if the logging program sent it, -1 if it received it, and 0 if that is not known.

  Channel Back() const { return {connection, -direction}; }
};

struct LogLine {
  enum class Kind {
    kMessages,
    kRead,    // Miningcore's [NET]: the bytes of one read, which may begin or end within a message.
    kReread,  // Miningcore's [PIPE]: bytes that [NET] has shown.
  } kind = Kind::kMessages;
  Channel channel;
  std::string content;  // From the first JSON object on, or all of a read. Without colour codes.
};

// In a format that we do not know, the IP addresses before the JSON name the connection.
LogLine SplitLogLine(std::string_view line);

// Where the first JSON object with a field starts, or could start if the text goes on. The text's size if none does.
size_t FindObject(std::string_view text);

}  // namespace rxhash::tables

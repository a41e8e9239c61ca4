// What the server asks of the operating system for its process as a whole.
#pragma once

#include <cstddef>
#include <string_view>

namespace rxhash::server {

// Opens /dev/null for each of descriptors 0 to 2 that is closed. Otherwise the next file to be opened would take the
// number, and the log would be written into it. Call it before anything else.
void FillStandardDescriptors();

// Raises the limit on descriptors and sets up the allocator. Call it before any thread starts.
void ConfigureProcess();

size_t DescriptorLimit();
size_t OpenDescriptorCount();

struct ProcessMemory {
  size_t resident_bytes = 0;
  size_t reserved_huge_bytes = 0;  // Not among the resident ones, as the kernel counts them.
  size_t transparent_huge_bytes = 0;
};
ProcessMemory MeasureMemory();

// Tells systemd of a state such as "READY=1", if it is listening. Never blocks.
void NotifySystemd(std::string_view state);

// Gives up root for the rights of `user`. Does nothing, and gives false, unless this is root and the user exists.
bool BecomeUser(const char* user);

}  // namespace rxhash::server

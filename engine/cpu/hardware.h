// What the operating system says about the machine. Each function reads /proc and /sys under `root`, and takes a
// missing file as the absence of the feature.
#pragma once

#include <filesystem>
#include <string>

namespace rxhash::cpu {

// The cores that this process may run on, or its control group's CPU limit, rounded up, if that is less.
size_t UsableCores(const std::filesystem::path& root = "/");

std::string ProcessorModel(const std::filesystem::path& root = "/");

// Where AllocatePages would now put `size` shared bytes: the kind of page, and the NUMA nodes.
std::string DescribeMemory(size_t size, bool huge_pages, const std::filesystem::path& root = "/");

}  // namespace rxhash::cpu

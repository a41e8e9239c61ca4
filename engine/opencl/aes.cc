#include "engine/opencl/aes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::opencl {
namespace {

using crypto::AesBlock;
using crypto::AesDirection;
using crypto::AesSchedule;

// One work item for each block. A work group first copies the round's table to local memory, COPIES times side by side,
// so that neighbouring work items read from different banks.
constexpr char kAesSource[] = R"(
typedef struct { uint words[60]; } RoundKeys;

#define KEY(i) (uint4)(keys.words[4 * (i)], keys.words[4 * (i) + 1], keys.words[4 * (i) + 2], keys.words[4 * (i) + 3])
#define ENTRY(word, row) table[((word) >> 8 * (row) & 255) * COPIES]
#define COLUMNS(F, s) (uint4)(F(s.x, s.y, s.z, s.w), F(s.y, s.z, s.w, s.x), F(s.z, s.w, s.x, s.y), F(s.w, s.x, s.y, s.z))
#define MIXED(a, b, c, d) (ENTRY(a, 0) ^ rotate(ENTRY(b, 1), 8U) ^ rotate(ENTRY(c, 2), 16U) ^ rotate(ENTRY(d, 3), 24U))
#define BARE(a, b, c, d) (Unmix(ENTRY(a, 0)) | Unmix(ENTRY(b, 1)) << 8 | Unmix(ENTRY(c, 2)) << 16 | Unmix(ENTRY(d, 3)) << 24)

// The factors of MixColumns add up to 1, and so do those of its inverse. So the four bytes of an entry add up to the
// S-box's byte, and the last round needs no table of its own.
uint Unmix(uint entry) {
  entry ^= entry >> 16;
  return (entry ^ entry >> 8) & 255;
}

__kernel void Aes(__global const uint4* in, __global uint4* out, ulong count, __global const uint* tables,
                  RoundKeys keys, uint rounds, uint decrypt) {
  __local uint copies[256 * COPIES];
  for (uint x = get_local_id(0); x < 256; x += get_local_size(0)) {
    const uint entry = tables[256 * decrypt + x];
    for (uint copy = 0; copy < COPIES; ++copy) copies[x * COPIES + (x + copy) % COPIES] = entry;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const size_t i = get_global_id(0);
  if (i >= count) return;

  __local const uint* table = copies + get_local_id(0) % COPIES;
  uint4 state = in[i];
  if (decrypt) state = state.xwzy;
  state ^= KEY(0);
#pragma unroll
  for (uint round = 1; round < 14; ++round) {
    if (round < rounds) state = COLUMNS(MIXED, state) ^ KEY(round);
  }
  state = COLUMNS(BARE, state) ^ KEY(14);
  out[i] = decrypt ? state.xwzy : state;
}
)";

constexpr size_t kMostTableCopies = 32;  // The banks of a GPU's local memory.
constexpr size_t kMostGroupSize = 256;

// The keys as the kernel wants them. The last one has a fixed place, so that every index is a constant. InvShiftRows is
// ShiftRows with columns 1 and 3 exchanged, so for decryption the kernel keeps those of the state exchanged throughout.
std::array<AesBlock, 15> KernelKeys(const AesSchedule& schedule) {
  std::array<AesBlock, 15> keys = schedule.keys;
  keys.back() = keys.at(schedule.rounds);
  if (schedule.direction == AesDirection::kDecrypt) {
    for (AesBlock& key : keys) std::swap(key.words[1], key.words[3]);
  }
  return keys;
}

template <typename... Arguments>
cl_int SetArguments(cl_kernel kernel, const Arguments&... arguments) {
  cl_int error = CL_SUCCESS;
  cl_uint index = 0;
  const auto set = [&](ByteSpan bytes) {
    if (error == CL_SUCCESS) error = clSetKernelArg(kernel, index++, bytes.size(), bytes.data());
  };
  (set(BytesOf(std::array{arguments})), ...);
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Aes>> Aes::Open(size_t index) {
  RXHASH_ASSIGN_OR_RETURN(cl_device_id device, FindDevice(index));
  std::unique_ptr<Aes> aes(new Aes(device));
  RXHASH_RETURN_IF_ERROR(aes->Compile());
  RXHASH_RETURN_IF_ERROR(aes->Allocate());
  RXHASH_RETURN_IF_ERROR(aes->CheckAgainstCpu());
  return aes;
}

absl::Status Aes::Compile() {
  cl_int error = CL_SUCCESS;
  context_.reset(clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &error));
  RXHASH_OPENCL_TRY(error, "open the device");

  // Where local memory is only ordinary memory, as on a CPU, it has no banks. A runtime may keep a little of it.
  const bool has_banks = Property<cl_device_local_mem_type>(device_, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  const size_t room = (Property<cl_ulong>(device_, CL_DEVICE_LOCAL_MEM_SIZE) - 1) / sizeof(crypto::AesTable);
  const size_t copies = has_banks ? std::bit_floor(std::clamp<size_t>(room, 1, kMostTableCopies)) : 1;
  RXHASH_ASSIGN_OR_RETURN(const Program program,
                          Build(context(), device_, kAesSource, absl::StrCat("-DCOPIES=", copies)));
  kernel_.reset(clCreateKernel(program.get(), "Aes", &error));
  RXHASH_OPENCL_TRY(error, "load the kernel");
  RXHASH_OPENCL_TRY(clGetKernelWorkGroupInfo(kernel_.get(), device_, CL_KERNEL_WORK_GROUP_SIZE, sizeof group_size_,
                                             &group_size_, nullptr),
                    "size a work group");
  group_size_ = std::min(group_size_, kMostGroupSize);
  return absl::OkStatus();
}

absl::Status Aes::Allocate() {
  cl_int error = CL_SUCCESS;
  crypto::AesTables tables = crypto::kAesTables;
  tables_.reset(clCreateBuffer(context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof tables, &tables, &error));
  RXHASH_OPENCL_TRY(error, "allocate the tables");
  for (auto& [queue, chunk] : conveyors_) {
    queue.reset(clCreateCommandQueue(context(), device_, 0, &error));
    RXHASH_OPENCL_TRY(error, "make a queue");
    chunk.reset(clCreateBuffer(context(), CL_MEM_READ_WRITE, crypto::kDeviceChunkBytes, nullptr, &error));
    RXHASH_OPENCL_TRY(error, "allocate a chunk");
  }
  return absl::OkStatus();
}

// The kernel is compiled by whichever runtime the user has, and most of those have never run it.
absl::Status Aes::Launch(const AesSchedule& schedule, cl_mem in, cl_mem out, size_t count, cl_command_queue queue) {
  if (count == 0) return absl::OkStatus();
  RXHASH_OPENCL_TRY(SetArguments(kernel_.get(), in, out, cl_ulong{count}, tables_.get(), KernelKeys(schedule),
                                 cl_uint{schedule.rounds}, cl_uint{schedule.direction == AesDirection::kDecrypt}),
                    "set the kernel's arguments");
  const size_t item_count = (count + group_size_ - 1) / group_size_ * group_size_;
  return ToStatus(
      clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &item_count, &group_size_, 0, nullptr, nullptr),
      "start the kernel");
}

absl::Status Aes::Transform(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) {
  RXHASH_RETURN_IF_ERROR(crypto::CheckAesBuffers(in, out));
  absl::Status status = QueueChunks(schedule, in, out);
  // Wait even after a failure, so that no copy outlives the caller's memory.
  for (const Conveyor& conveyor : conveyors_)
    status.Update(ToStatus(clFinish(conveyor.queue.get()), "finish its work"));
  return status;
}

absl::Status Aes::QueueChunks(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) {
  for (size_t at = 0; at < in.size(); at += crypto::kDeviceChunkBytes) {
    const Conveyor& conveyor = conveyors_[at / crypto::kDeviceChunkBytes % conveyors_.size()];
    cl_command_queue queue = conveyor.queue.get();
    cl_mem chunk = conveyor.chunk.get();
    const size_t size = std::min(crypto::kDeviceChunkBytes, in.size() - at);
    // A runtime may copy what is queued, so the queue must not grow with the input.
    RXHASH_OPENCL_TRY(clFinish(queue), "finish a chunk");
    RXHASH_OPENCL_TRY(clEnqueueWriteBuffer(queue, chunk, CL_FALSE, 0, size, &in[at], 0, nullptr, nullptr), "upload");
    if (absl::Status status = Launch(schedule, chunk, chunk, size / sizeof(AesBlock), queue); !status.ok())
      return status;
    RXHASH_OPENCL_TRY(clEnqueueReadBuffer(queue, chunk, CL_FALSE, 0, size, &out[at], 0, nullptr, nullptr), "download");
    RXHASH_OPENCL_TRY(clFlush(queue), "start its work");
  }
  return absl::OkStatus();
}

// A mapped buffer that the runtime has allocated is how OpenCL offers pinned memory.
absl::StatusOr<std::shared_ptr<uint8_t[]>> Aes::AllocateHost(size_t size) {
  struct Mapping {
    ~Mapping() {
      if (bytes == nullptr) return;
      clEnqueueUnmapMemObject(queue.get(), memory.get(), bytes, 0, nullptr, nullptr);
      clFinish(queue.get());
    }
    Queue queue;
    Memory memory;
    void* bytes = nullptr;
  };
  size = std::max<size_t>(size, 1);
  const auto mapping = std::make_shared<Mapping>();
  cl_int error = CL_SUCCESS;
  mapping->queue.reset(clCreateCommandQueue(context(), device_, 0, &error));
  RXHASH_OPENCL_TRY(error, "make a queue");
  mapping->memory.reset(clCreateBuffer(context(), CL_MEM_ALLOC_HOST_PTR, size, nullptr, &error));
  RXHASH_OPENCL_TRY(error, "allocate host memory");
  mapping->bytes = clEnqueueMapBuffer(mapping->queue.get(), mapping->memory.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                      0, size, 0, nullptr, nullptr, &error);
  RXHASH_OPENCL_TRY(error, "map host memory");
  return std::shared_ptr<uint8_t[]>(mapping, static_cast<uint8_t*>(mapping->bytes));
}

}  // namespace rxhash::opencl

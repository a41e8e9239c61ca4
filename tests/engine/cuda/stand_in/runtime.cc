// The calls of the CUDA runtime and driver that the back end makes, with the errors that NVIDIA documents for them.
// A call that is missing here pulls in the real runtime, and the program then fails to link.

#include <cuda.h>
#include <cxxabi.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>

#include "engine/cuda/items/item_assembler.h"
#include "tests/engine/cuda/stand_in/state.h"

namespace rxhash::stand_in {
namespace {

constexpr size_t kContextBytes = size_t{400} << 20;
constexpr size_t kDefaultSharedBytes = 48 << 10;
constexpr size_t kMostCopiedBytes = 1 << 20;  // A longer copy is of a cache, which is zeros.
constexpr uint8_t kCompiledMark = 0xcc;       // The first byte of a compiled key's cubin.

thread_local int current_ordinal = 0;

GpuState& Here() { return TheState().gpus.at(current_ordinal); }

cudaError_t MakeContext() {
  GpuState& here = Here();
  if (!here.has_context && here.spec.is_held) return cudaErrorDevicesUnavailable;
  if (!here.has_context && here.spec.free_bytes < kContextBytes) return cudaErrorMemoryAllocation;
  here.has_context = true;
  return cudaSuccess;
}

// Runs a call in the current GPU's context, once `handles` are seen to belong to that GPU.
cudaError_t InContext(std::initializer_list<const void*> handles, absl::FunctionRef<cudaError_t()> call) {
  const MutexLock lock(TheState().mutex);
  if (const cudaError_t error = MakeContext(); error != cudaSuccess) return error;
  for (const void* handle : handles) {
    const auto found = TheState().objects.find(handle);
    if (found != TheState().objects.end() && found->second->ordinal == current_ordinal) continue;
    ADD_FAILURE() << "GPU " << current_ordinal << " is current, but the handle is "
                  << (found != TheState().objects.end() ? "another's " + found->second->kind : "of nothing");
    return cudaErrorInvalidResourceHandle;
  }
  return Here().faults.is_broken ? cudaErrorIllegalAddress : call();
}

cudaError_t Use(std::initializer_list<const void*> handles) {
  return InContext(handles, [] { return cudaSuccess; });
}

Object& ObjectOf(const void* handle) { return *TheState().objects.at(handle); }

template <typename Handle>
cudaError_t AddObject(Handle* handle, Object object) {
  object.ordinal = current_ordinal;
  auto owned = std::make_unique<Object>(std::move(object));
  *handle = reinterpret_cast<Handle>(owned.get());
  TheState().objects[*handle] = std::move(owned);
  return cudaSuccess;
}

template <typename Handle>
cudaError_t NewObject(Handle* handle, const char* kind) {
  return InContext({}, [&] { return AddObject(handle, {.kind = kind}); });
}

cudaError_t DeleteObject(const void* handle) {
  return InContext({handle}, [&] {
    TheState().objects.erase(handle);
    return cudaSuccess;
  });
}

size_t FreeBytes() { return Here().spec.free_bytes - kContextBytes - TheState().UsedBytes(current_ordinal); }

cudaError_t AddAllocation(void** memory, Allocation allocation) {
  if (allocation.ordinal != kHost && allocation.size > FreeBytes()) return cudaErrorMemoryAllocation;
  *memory = mmap(nullptr, allocation.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*memory == MAP_FAILED) return cudaErrorMemoryAllocation;
  TheState().allocations.emplace(static_cast<uint8_t*>(*memory), std::move(allocation));
  return cudaSuccess;
}

cudaError_t DeleteAllocation(void* memory, int ordinal, bool pooled) {
  const auto node = TheState().allocations.extract(static_cast<uint8_t*>(memory));
  EXPECT_TRUE(node && node.mapped().ordinal == ordinal && (node.mapped().pool != nullptr) == pooled)
      << "memory is freed twice, in the wrong way, or while another GPU than its own is current";
  return node && munmap(memory, node.mapped().size) == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

void ExpectOwnOrHost(const void* address) {
  const Allocation* allocation = TheState().Holding(address);
  EXPECT_TRUE(allocation == nullptr || allocation->ordinal == current_ordinal || allocation->ordinal == kHost)
      << "a stream of GPU " << current_ordinal << " copies or sets another GPU's memory";
}

cudaError_t CheckCode() { return Here().spec.architecture >= 75 ? cudaSuccess : cudaErrorNoKernelImageForDevice; }

cudaError_t Describe(const void* kernel, dim3 blocks, size_t shared_bytes, void** arguments, Launch& launch) {
  const auto* bytes = static_cast<const uint8_t*>(arguments[0]);
  launch = {kernel, blocks, {bytes, bytes + ArgumentSize(kernel)}};
  return shared_bytes <= std::max(kDefaultSharedBytes, Here().shared_allowances[kernel]) ? CheckCode()
                                                                                         : cudaErrorInvalidValue;
}

// Filler in Turing's encoding, with a jump over each gap.
std::vector<uint8_t> BlankCubin() {
  std::vector<cuda::MachineInstruction> code;
  for (uint32_t program = 0; program < randomx::kCacheAccesses; ++program) {
    code.push_back({uint64_t{cuda::kGapSize} * sizeof code[0] << 32 | 0x0947, 0});
    for (uint64_t i = 0; i < cuda::kGapSize; ++i) {
      code.push_back({uint64_t{cuda::FillerMark(program, i)} << 32 | i % 26 * 0x1010000 | 0x7824, 0});
    }
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  return {bytes, bytes + code.size() * sizeof code[0]};
}

thread_local std::vector<uint8_t> linked_cubin;

CUresult LinkCreate(unsigned, CUjit_option*, void**, CUlinkState* link) {
  return static_cast<CUresult>(NewObject(link, "link"));
}

CUresult LinkAddData(CUlinkState link, CUjitInputType, void* ptx, size_t, const char*, unsigned, CUjit_option*,
                     void**) {
  static const std::string blank = cuda::BlankItemKernelPtx();
  linked_cubin = blank == static_cast<const char*>(ptx) ? BlankCubin() : std::vector{kCompiledMark};
  return static_cast<CUresult>(Use({link}));
}

CUresult LinkComplete(CUlinkState link, void** cubin, size_t* size) {
  *cubin = linked_cubin.data();
  *size = linked_cubin.size();
  return static_cast<CUresult>(Use({link}));
}

CUresult LinkDestroy(CUlinkState link) { return static_cast<CUresult>(DeleteObject(link)); }

CUresult DeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult ContextGetState(CUdevice device, unsigned*, int* active) {
  const MutexLock lock(TheState().mutex);
  *active = TheState().gpus.at(device).has_context ? 1 : 0;
  return CUDA_SUCCESS;
}

// "rxhash::cuda::(anonymous namespace)::Execute<true>(...)" gives "Execute".
std::string PlainName(const char* mangled) {
  const std::unique_ptr<char, decltype(&free)> demangled(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), free);
  const std::string name = demangled.get();
  const size_t start = name.find(")::") + 3;
  return name.substr(start, name.find_first_of("<(", start) - start);
}

}  // namespace

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier,cert-dcl*): the names are NVIDIA's.
extern "C" {

// What nvcc's code calls as the program starts and ends, and from launches with <<< >>>, which the back end never uses.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}
void __cudaRegisterFunction(void**, const char* kernel, char*, const char* name) {
  KernelNames()[kernel] = PlainName(name);
}
char __cudaInitModule(void**) { return 0; }
cudaError_t __cudaPopCallConfiguration() { return cudaErrorNotSupported; }
cudaError_t __cudaGetKernel() { return cudaErrorNotSupported; }
cudaError_t __cudaLaunchKernel() { return cudaErrorNotSupported; }

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  static const std::map<cudaError_t, const char*> texts = {
      {cudaErrorMemoryAllocation, "out of memory"},
      {cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"},
      {cudaErrorNoDevice, "no CUDA-capable device is detected"},
      {cudaErrorInvalidKernelImage, "device kernel image is invalid"},
      {cudaErrorIllegalAddress, "an illegal memory access was encountered"}};
  return texts.contains(error) ? texts.at(error) : "another error";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = TheState().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  static const std::map<std::string_view, void*> functions = {
      {"cuLinkCreate", reinterpret_cast<void*>(LinkCreate)},
      {"cuLinkAddData", reinterpret_cast<void*>(LinkAddData)},
      {"cuLinkComplete", reinterpret_cast<void*>(LinkComplete)},
      {"cuLinkDestroy", reinterpret_cast<void*>(LinkDestroy)},
      {"cuDeviceGet", reinterpret_cast<void*>(DeviceGet)},
      {"cuDevicePrimaryCtxGetState", reinterpret_cast<void*>(ContextGetState)}};
  // As the oldest driver that any supported toolkit works with.
  if (version > 12000) return cudaErrorInvalidValue;
  *function = functions.at(name);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (TheState().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = static_cast<int>(TheState().gpus.size());
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  const GpuSpec& spec = TheState().gpus.at(ordinal).spec;
  spec.model.copy(properties->name, sizeof properties->name - 1);
  std::memcpy(properties->uuid.bytes, "\xc0\xff\xee?\4\5\6\7\10\11\12\13\14\15\16\17", sizeof properties->uuid);
  properties->uuid.bytes[3] = static_cast<char>(ordinal);
  properties->pciBusID = 0x3b + ordinal;
  properties->major = spec.architecture / 10;
  properties->minor = spec.architecture % 10;
  properties->multiProcessorCount = spec.multiprocessor_count;
  properties->sharedMemPerBlockOptin = spec.shared_bytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  *value = TheState().links >= (attribute == cudaDevP2PAttrAccessSupported ? Links::kPcie : Links::kNvLink) ? 1 : 0;
  return from != to ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = current_ordinal;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  const MutexLock lock(TheState().mutex);
  const int before = std::exchange(current_ordinal, ordinal);
  const cudaError_t error = MakeContext();
  if (error != cudaSuccess) current_ordinal = before;
  return error;
}

cudaError_t cudaDeviceReset() {
  const MutexLock lock(TheState().mutex);
  const auto object_count =
      std::erase_if(TheState().objects, [](auto& it) { return it.second->ordinal == current_ordinal; });
  std::erase_if(TheState().allocations, [](auto& it) {
    return it.second.ordinal == current_ordinal && munmap(const_cast<uint8_t*>(it.first), it.second.size) == 0;
  });
  EXPECT_TRUE(object_count == 0 || Here().faults.is_broken) << "a GPU is reset while it is in use";
  Here().has_context = false;
  if (!Here().faults.stays_broken) Here().faults.is_broken = false;
  Here().readable_peers.clear();
  Here().shared_allowances.clear();
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  return InContext({}, [&] {
    if (TheState().links == Links::kNone || peer == current_ordinal) return cudaErrorInvalidDevice;
    return Here().readable_peers.insert(peer).second ? cudaSuccess : cudaErrorPeerAccessAlreadyEnabled;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int*, int*) { return Use({}); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return NewObject(stream, "stream"); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return DeleteObject(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return NewObject(event, "event"); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return DeleteObject(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return Use({event, stream}); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return Use({event}); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 0.01F;
  return Use({start, end});
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return InContext({}, [&] {
    *free = FreeBytes();
    *total = Here().spec.free_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, size_t size) {
  return InContext({}, [&] { return AddAllocation(memory, {size, current_ordinal}); });
}

cudaError_t cudaFree(void* memory) {
  return InContext({}, [&] { return DeleteAllocation(memory, current_ordinal, false); });
}

cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned) {
  return InContext({}, [&] { return AddAllocation(memory, {size, kHost}); });
}

cudaError_t cudaFreeHost(void* memory) {
  return InContext({}, [&] { return DeleteAllocation(memory, kHost, false); });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  EXPECT_EQ(properties->location.id, current_ordinal);
  return Here().spec.has_pools ? NewObject(pool, "pool") : cudaErrorNotSupported;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return DeleteObject(pool); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void*) { return Use({pool}); }

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access, size_t count) {
  return InContext({pool}, [&] {
    if (TheState().links == Links::kNone) return cudaErrorInvalidDevice;
    for (size_t i = 0; i < count; ++i) ObjectOf(pool).readers.insert(access[i].location.id);
    return cudaSuccess;
  });
}

cudaError_t cudaMallocFromPoolAsync(void** memory, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
  return InContext({pool, stream}, [&] { return AddAllocation(memory, {size, current_ordinal, pool}); });
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return InContext({stream}, [&] { return DeleteAllocation(memory, current_ordinal, true); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind, cudaStream_t stream) {
  return InContext({stream}, [&] {
    ExpectOwnOrHost(to);
    ExpectOwnOrHost(from);
    for (size_t row = 0; row < height && width <= kMostCopiedBytes; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* memory, int, size_t, cudaStream_t stream) {
  return InContext({stream}, [&] {
    ExpectOwnOrHost(memory);
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* cubin, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  return InContext({}, [&] {
    if (Here().faults.refuses_code) return cudaErrorInvalidKernelImage;
    return AddObject(library,
                     {.kind = "library", .is_assembled = *static_cast<const uint8_t*>(cubin) != kCompiledMark});
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return DeleteObject(library); }

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char*) {
  *kernel = reinterpret_cast<cudaKernel_t>(library);
  return Use({library});
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  const int architecture = Here().spec.architecture;
  attributes->ptxVersion = architecture == 75 ? 75 : architecture / 10 * 10;
  return InContext({}, CheckCode);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return InContext({}, [&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return CheckCode();
    if (static_cast<size_t>(value) > Here().spec.shared_bytes) return cudaErrorInvalidValue;
    Here().shared_allowances[kernel] = value;
    return CheckCode();
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  Here().faults.launches.Pass();
  return InContext({stream}, [&] {
    Launch launch;
    const cudaError_t error = Describe(kernel, blocks, shared_bytes, arguments, launch);
    return error != cudaSuccess ? error : RunKernel(current_ordinal, launch);
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) { return NewObject(graph, "graph"); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return DeleteObject(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return DeleteObject(graph); }

// A node that repeats an earlier one is left out.
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t*, cudaGraph_t graph, const cudaGraphNode_t*, size_t,
                                   const cudaKernelNodeParams* node) {
  return InContext({graph}, [&] {
    Launch launch;
    const cudaError_t error = Describe(node->func, node->gridDim, node->sharedMemBytes, node->kernelParams, launch);
    std::vector<Launch>& launches = ObjectOf(graph).launches;
    if (std::ranges::count(launches, launch.argument, &Launch::argument) == 0) launches.push_back(launch);
    return error;
  });
}

cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t, cudaLaunchAttributeID, const cudaLaunchAttributeValue*) {
  return Use({});
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
  return InContext({graph}, [&] { return AddObject(instance, ObjectOf(graph)); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  Here().faults.launches.Pass();
  return InContext({graph, stream}, [&] {
    for (const Launch& launch : ObjectOf(graph).launches) {
      if (const cudaError_t error = RunKernel(current_ordinal, launch); error != cudaSuccess) return error;
    }
    return cudaSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-*,bugprone-reserved-identifier,cert-dcl*)

}  // namespace rxhash::stand_in

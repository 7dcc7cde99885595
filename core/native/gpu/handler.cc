// The XLA custom call on a GPU: it loads a program into the stream's context once, and launches it.

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "gpu/driver.h"
#include "gpu/launch.h"
#include "tasks/buffers.h"

namespace safegap {
namespace {

struct Loaded {
  void* function = nullptr;
  int resident = 0;  // blocks, on the whole device
};

struct Program {
  Driver driver;
  std::string image;
  int tasks_per_block, near_bytes;
  std::map<void*, Loaded> by_context;
};

// Programs are added while JAX lowers a call, and never removed.
std::mutex guard;
std::map<std::string, Program, std::less<>> programs;

// Each of these returns the driver's first error, or zero.
int load(const Program& program, Loaded& loaded) {
  const Driver& cuda = program.driver;
  void *module, *function;
  int device, processors, blocks;
  if (int error = cuda.load_module(&module, program.image.c_str())) return error;
  if (int error = cuda.module_function(&function, module, "safegap_solve")) return error;
  if (int error = cuda.current_device(&device)) return error;
  if (int error = cuda.device_attribute(&processors, Driver::kProcessorCount, device)) return error;
  if (int error = cuda.resident_blocks(&blocks, function, kBlockThreads, program.near_bytes)) return error;
  loaded = {function, processors * std::max(blocks, 1)};
  return 0;
}

int start(Program& program, void* context, void* stream, Launch launch, long long arenas) {
  std::unique_lock lock(guard);
  Loaded& loaded = program.by_context[context];
  if (!loaded.function)
    if (int error = load(program, loaded)) return error;
  lock.unlock();
  const long long needed = (launch.tasks + program.tasks_per_block - 1) / program.tasks_per_block;
  const unsigned blocks = std::min<long long>({needed, arenas, loaded.resident});
  void* arguments[] = {&launch};
  return program.driver.launch(loaded.function, blocks, 1, 1, kBlockThreads, 1, 1, program.near_bytes, stream, arguments, nullptr);
}

int start_in_context(Program& program, void* stream, const Launch& launch, long long arenas) {
  void* context;
  if (int error = program.driver.stream_context(stream, &context)) return error;
  if (int error = program.driver.push_context(context)) return error;
  const int error = start(program, context, stream, launch, arenas), popped = program.driver.pop_context(&context);
  return error ? error : popped;
}

bool aligned(const Job& job) {
  const auto misplaced = [](const Stack& stack) { return stack.rows && reinterpret_cast<uintptr_t>(stack.data) % 16; };
  return std::none_of(job.in, job.in + kMostStacks, misplaced) && std::none_of(job.out, job.out + kMostStacks, misplaced);
}

// The last result is scratch: bytes, in a row for each block that may run.
ffi::Error dispatch(void* stream, std::string_view name, int32_t kernel, bool discrete, bool full, bool least,
                    ffi::RemainingArgs args, ffi::RemainingRets rets) {
  Launch launch{};
  launch.job.discrete = discrete, launch.job.full = full, launch.job.least = least;
  if (ffi::Error error = describe(kernel, args, rets, rets.size() - 1, launch.job, launch.tasks); error.failure()) return error;
  const ffi::AnyBuffer scratch = *rets.get<ffi::AnyBuffer>(rets.size() - 1).value();
  if (scratch.element_type() != ffi::U8 || scratch.dimensions().size() != 2 || !aligned(launch.job))
    return ffi::Error::InvalidArgument("safegap: malformed operands");

  std::unique_lock lock(guard);
  const auto found = programs.find(name);
  if (found == programs.end())
    return ffi::Error::Internal("safegap: this executable was compiled in another process; lower it again, or use jax.export");
  lock.unlock();
  Program& program = found->second;
  launch.arenas = static_cast<char*>(scratch.untyped_data());
  launch.arena_bytes = static_cast<int>(scratch.dimensions()[1]), launch.near_bytes = program.near_bytes;
  const int error = launch.tasks ? start_in_context(program, stream, launch, scratch.dimensions()[0]) : 0;
  if (!error) return ffi::Error::Success();
  const char* cause = nullptr;
  program.driver.error_name(error, &cause);
  return ffi::Error::Internal("safegap: the fused kernel did not start (" + (cause ? cause : std::to_string(error)) +
                              "); SAFEGAP_BACKEND=portable does without it");
}

template <class Binding> auto with_job(Binding binding) {
  return std::move(binding)
      .template Attr<std::string_view>("program")
      .template Attr<int32_t>("kernel")
      .template Attr<bool>("discrete")
      .template Attr<bool>("full")
      .template Attr<bool>("least")
      .RemainingArgs()
      .RemainingRets();
}

}  // namespace
}  // namespace safegap

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(safegap_cuda, safegap::dispatch,
                              safegap::with_job(xla::ffi::Ffi::Bind().Ctx<xla::ffi::PlatformStream<void*>>()));

// For a stand-in driver on the CPU, where XLA has no stream to give.
XLA_FFI_DEFINE_HANDLER_SYMBOL(safegap_cuda_without_stream, [](auto... job) { return safegap::dispatch(nullptr, job...); },
                              safegap::with_job(xla::ffi::Ffi::Bind()));

// Return null, or why the driver does not load.
extern "C" const char* safegap_add_program(const char* name, const char* driver_file, const char* image,
                                           unsigned long image_bytes, int tasks_per_block, int near_bytes) {
  safegap::Driver driver;
  if (!driver.open(driver_file)) return dlerror();
  const std::lock_guard lock(safegap::guard);
  safegap::programs.try_emplace(name, safegap::Program{driver, {image, image_bytes}, tasks_per_block, near_bytes, {}});
  return nullptr;
}

#pragma GCC visibility pop

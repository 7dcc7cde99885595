// The few functions of CUDA's driver that the handler needs, found at run time. So the library builds
// and loads where there is no CUDA. The types are those of cuda.h, with every handle a `void*`.
#pragma once

#include <dlfcn.h>

namespace safegap {

struct Driver {
  static constexpr int kProcessorCount = 16;  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT

  int (*error_name)(int error, const char** name);
  int (*stream_context)(void* stream, void** context);
  int (*push_context)(void* context);
  int (*pop_context)(void** context);
  int (*current_device)(int* device);
  int (*device_attribute)(int* value, int attribute, int device);
  int (*load_module)(void** module, const void* image);
  int (*module_function)(void** function, void* module, const char* name);
  int (*resident_blocks)(int* blocks, void* function, int threads, unsigned long shared_bytes);
  int (*launch)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                unsigned block_z, unsigned shared_bytes, void* stream, void** arguments, void** extra);

  // On failure `dlerror` says why.
  bool open(const char* file) {
    void* const library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    const auto find = [&](auto& function, const char* name) { return *reinterpret_cast<void**>(&function) = dlsym(library, name); };
    return library && find(error_name, "cuGetErrorName") && find(stream_context, "cuStreamGetCtx") &&
           find(push_context, "cuCtxPushCurrent_v2") && find(pop_context, "cuCtxPopCurrent_v2") &&
           find(current_device, "cuCtxGetDevice") && find(device_attribute, "cuDeviceGetAttribute") &&
           find(load_module, "cuModuleLoadData") && find(module_function, "cuModuleGetFunction") &&
           find(resident_blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor") && find(launch, "cuLaunchKernel");
  }
};

}  // namespace safegap

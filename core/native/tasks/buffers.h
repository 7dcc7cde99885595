// From XLA's buffers to a `Job`.
#pragma once

#include "job.h"
#include "xla/ffi/api/ffi.h"

namespace safegap {

namespace ffi = xla::ffi;

// A buffer is a number or a matrix for each task, or one matrix for all.
inline bool describe(const ffi::AnyBuffer& buffer, ffi::DataType floats, int64_t tasks, Stack& stack) {
  const auto shape = buffer.dimensions();
  const ffi::DataType type = buffer.element_type();
  if (type != floats && type != ffi::PRED && type != ffi::S32) return false;
  if ((shape.size() != 1 && shape.size() != 3) || (shape[0] != 1 && shape[0] != tasks)) return false;
  const int rows = shape.size() == 3 ? shape[1] : 1, cols = shape.size() == 3 ? shape[2] : 1;
  stack = {buffer.untyped_data(), shape[0] == 1 ? 0 : rows * cols, rows, cols};
  return true;
}

// The job's results are the first `results` of `rets`. On an error `count` is left as it was.
inline ffi::Error describe(int32_t kernel, ffi::RemainingArgs args, ffi::RemainingRets rets, size_t results, Job& job,
                           long long& count) {
  const auto invalid = [] { return ffi::Error::InvalidArgument("safegap: malformed operands"); };
  if (args.empty() || results == 0 || args.size() > kMostStacks || results > kMostStacks) return invalid();
  if (kernel < 0 || kernel > static_cast<int>(Kernel::kProbe)) return invalid();
  const ffi::AnyBuffer first = *rets.get<ffi::AnyBuffer>(0).value();
  const ffi::DataType type = first.element_type();
  if ((type != ffi::F64 && type != ffi::F32) || first.dimensions().size() == 0) return invalid();
  const int64_t tasks = first.dimensions()[0];

  job.kernel = static_cast<Kernel>(kernel);
  job.single = type == ffi::F32;
  job.inputs = static_cast<int>(args.size());
  for (size_t i = 0; i < args.size(); ++i)
    if (!describe(args.get<ffi::AnyBuffer>(i).value(), type, tasks, job.in[i]) || job.in[i].rows * job.in[i].cols == 0)
      return invalid();
  for (size_t i = 0; i < results; ++i)
    if (!describe(*rets.get<ffi::AnyBuffer>(i).value(), type, tasks, job.out[i])) return invalid();
  count = tasks;
  return ffi::Error::Success();
}

}  // namespace safegap

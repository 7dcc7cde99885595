// GCC's built-in functions, which NVRTC knows by other names.
#pragma once

#define __builtin_inf() __builtin_bit_cast(double, 0x7ffULL << 52)
#define __builtin_nan(payload) __builtin_bit_cast(double, 0xfffULL << 51)
#define __builtin_memcpy ::memcpy
#define __builtin_fabs ::fabs
#define __builtin_fma ::fma
#define __builtin_fmaf ::fmaf
#define __builtin_sqrt(x) ::sqrt(static_cast<double>(x))
#define __builtin_sqrtf ::sqrtf
#define __builtin_hypot ::hypot
#define __builtin_atan ::atan
#define __builtin_clz __clz
#define __builtin_ctz(bits) (__ffs(bits) - 1)

// What the algorithms ask of a compiler, for each kind of processor.
//
// SAFEGAP_ISA names the namespace of one build of them. On a GPU, SAFEGAP_TEAM builds them for a warp
// that shares a task, and SAFEGAP_THREAD for one thread with its matrices in registers.
#pragma once

#if defined(__CUDACC_RTC__)
#include "gpu/builtins.h"
#elif defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(SAFEGAP_TEAM) || defined(SAFEGAP_THREAD)
#define SAFEGAP_FMA
#endif

#define SAFEGAP_INLINE inline __attribute__((always_inline))

// A call takes its matrices out of registers, and inlining everything takes minutes to compile.
// A PRIMITIVE is one operation on matrices, and an OUTLINE function is a stage of an algorithm.
#if defined(SAFEGAP_THREAD) && defined(__CUDACC_RTC__)
#define SAFEGAP_PRIMITIVE SAFEGAP_INLINE
#else
#define SAFEGAP_PRIMITIVE __attribute__((noinline))
#endif
#if defined(SAFEGAP_FLAT) && defined(__CUDACC_RTC__)
#define SAFEGAP_OUTLINE __attribute__((always_inline))
#else
#define SAFEGAP_OUTLINE __attribute__((noinline))
#endif

#if defined(__CUDACC_RTC__)
#define SAFEGAP_UNROLL _Pragma("unroll")
#define SAFEGAP_UNROLL_SOME _Pragma("unroll")
#define SAFEGAP_ROLLED _Pragma("unroll 1")
#else
#define SAFEGAP_UNROLL _Pragma("GCC unroll 16")
#define SAFEGAP_UNROLL_SOME _Pragma("GCC unroll 4")
#define SAFEGAP_ROLLED
#endif

#if defined(__clang__) || defined(__CUDACC_RTC__)
#define SAFEGAP_APART
#else
#define SAFEGAP_APART _Pragma("GCC ivdep")  // the loop's writes do not overlap its reads
#endif

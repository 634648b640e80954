/* Vector primitives, one header per instruction set. lanes.pxd says what each one means. */
#include <stdint.h>
#include <string.h>

/* Kernels are specialised by passing constants to inline functions, so inlining must not be optional. */
#undef CYTHON_INLINE
#if defined(_MSC_VER)
#include <intrin.h>
#pragma fp_contract(off)
#define CYTHON_INLINE __forceinline
#define LANE static __forceinline
LANE int lowest_bit(uint64_t m) { unsigned long i; _BitScanForward64(&i, m); return (int)i; }
LANE int bit_count(uint32_t m) { int n = 0; for (; m; m &= m - 1) n++; return n; }
LANE void prefetch(const void *p) { (void)p; }
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#define LANE static CYTHON_INLINE
LANE int lowest_bit(uint64_t m) { return __builtin_ctzll(m); }
LANE int bit_count(uint32_t m) { return __builtin_popcount(m); }
LANE void prefetch(const void *p) { __builtin_prefetch(p); }
#endif

#if defined(NEARKIN_AVX512)
#include "avx512.h"
#elif defined(NEARKIN_AVX2) || defined(NEARKIN_AVXVNNI)
#include "avx2.h"
#elif defined(NEARKIN_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif

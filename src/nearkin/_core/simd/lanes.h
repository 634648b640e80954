/* Vector primitives, one header per instruction set. lanes.pxd says what each one means. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Kernels are specialised by passing constants to inline functions, so inlining must not be optional. */
#undef CYTHON_INLINE
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#pragma fp_contract(off)
#define CYTHON_INLINE __forceinline
#define LANE static __forceinline
LANE int lowest_bit(uint64_t m) { unsigned long i; _BitScanForward64(&i, m); return (int)i; }
#if defined(_M_ARM64)
LANE int bit_count(uint32_t m) { return (int)_CountOneBits(m); }
LANE void prefetch(const void *p) { __prefetch(p); }
#else
#if defined(__AVX2__)
LANE int bit_count(uint32_t m) { return (int)__popcnt(m); }
#else /* the oldest x86-64 processors have no such instruction */
LANE int bit_count(uint32_t m) { int n = 0; for (; m; m &= m - 1) n++; return n; }
#endif
LANE void prefetch(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T0); }
#endif
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#define LANE static CYTHON_INLINE
LANE int lowest_bit(uint64_t m) { return __builtin_ctzll(m); }
LANE int bit_count(uint32_t m) { return __builtin_popcount(m); }
LANE void prefetch(const void *p) { __builtin_prefetch(p); }
#endif
LANE int32_t word_at(const void *p) { int32_t w; memcpy(&w, p, 4); return w; }

#if defined(NEARKIN_AVX512)
#include "avx512.h"
#elif defined(NEARKIN_AVX2) || defined(NEARKIN_AVXVNNI)
#include "avx2.h"
#elif defined(NEARKIN_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif

#ifndef NEARKIN_SHORT_SUMS
enum { SHORT_SUMS = 0 };
LANE ivec dot2(ivec s, ivec row, ivec query) { return dot4(s, row, query); }
LANE ivec add_halves(ivec a) { return a; }
#endif

#ifndef NEARKIN_OWN_TILE
enum { OWN_TILE = 0 };
LANE void own_tile(ivec *sums, const int32_t *panel, const int32_t *const *queries, ptrdiff_t words) { (void)sums; (void)panel; (void)queries; (void)words; }
#endif

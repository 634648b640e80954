/* AVX-512 F, BW, DQ, VL and VNNI. */
#include <immintrin.h>
enum { WIDTH = 8, LANES = 16, TILE_QUERIES = 6, TILE_VECTORS = 4, QUERY_TOP = 127, ROW_OFFSET = 128 };

typedef __m512d dvec;
LANE dvec dload(const double *p) { return _mm512_loadu_pd(p); }
LANE dvec dload_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
LANE dvec dbuild(const double *p) { return _mm512_set_pd(p[7], p[6], p[5], p[4], p[3], p[2], p[1], p[0]); }
LANE dvec dbuild_floats(const float *p) { return _mm512_cvtps_pd(_mm256_set_ps(p[7], p[6], p[5], p[4], p[3], p[2], p[1], p[0])); }
LANE dvec dload_halves(const uint16_t *p) { return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p))); }
LANE dvec dload_bfloats(const uint16_t *p) { return _mm512_cvtps_pd(_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)p)), 16))); }
LANE dvec dload_int8(const int8_t *p) { return _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p))); }
LANE dvec dload_uint8(const uint8_t *p) { return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p))); }
LANE void dstore(double *p, dvec a) { _mm512_storeu_pd(p, a); }
LANE dvec dload_ints(const int32_t *p) { return _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)p)); }
LANE dvec dpack(uint32_t m, dvec a) { return _mm512_mask_compress_pd(a, (__mmask8)m, a); }
LANE void dstore_low_bytes(uint8_t *p, dvec a) { _mm_storel_epi64((__m128i *)p, _mm512_cvtepi64_epi8(_mm512_castpd_si512(a))); }
LANE dvec dsplat(double v) { return _mm512_set1_pd(v); }
LANE dvec dadd(dvec a, dvec b) { return _mm512_add_pd(a, b); }
LANE dvec dsub(dvec a, dvec b) { return _mm512_sub_pd(a, b); }
LANE dvec dmul(dvec a, dvec b) { return _mm512_mul_pd(a, b); }
LANE dvec dmul_add(dvec s, dvec a, dvec b) { return _mm512_fmadd_pd(a, b, s); }
LANE dvec ddiv(dvec a, dvec b) { return _mm512_div_pd(a, b); }
LANE dvec dmin(dvec a, dvec b) { return _mm512_min_pd(a, b); }
LANE dvec dmax(dvec a, dvec b) { return _mm512_max_pd(a, b); }
LANE dvec dabs(dvec a) { return _mm512_abs_pd(a); }
LANE dvec dsqrt(dvec a) { return _mm512_sqrt_pd(a); }
LANE dvec dadd_if_less(dvec s, dvec v, dvec a, dvec b) { return _mm512_mask_add_pd(s, _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), s, v); }
LANE dvec dchoose(uint32_t m, dvec a, dvec b) { return _mm512_mask_blend_pd((__mmask8)m, b, a); }
LANE uint32_t dat_most(dvec a, dvec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
LANE double dfirst(dvec a) { return _mm_cvtsd_f64(_mm512_castpd512_pd128(a)); }
LANE double dleast(dvec a) { return _mm512_reduce_min_pd(a); }
LANE double dmost(dvec a) { return _mm512_reduce_max_pd(a); }
LANE double dsum4(__m256d a) { __m128d h = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1)); return _mm_cvtsd_f64(_mm_add_sd(h, _mm_unpackhi_pd(h, h))); }
LANE double dsum(dvec a) { return dsum4(_mm256_add_pd(_mm512_castpd512_pd256(a), _mm512_extractf64x4_pd(a, 1))); }

#if defined(__GNUC__) || defined(__clang__)
/* Not __m512i: with its 64-bit lanes GCC 12 spills the accumulators at every step. */
typedef int32_t ivec __attribute__((vector_size(64)));
#define I(a) ((ivec)(a))
#define M(a) ((__m512i)(a))
#else
typedef __m512i ivec;
#define I(a) (a)
#define M(a) (a)
#endif
LANE ivec iload(const int32_t *p) { return I(_mm512_loadu_si512(p)); }
LANE void istore(int32_t *p, ivec a) { _mm512_storeu_si512(p, M(a)); }
LANE ivec isplat(int32_t v) { return I(_mm512_set1_epi32(v)); }
LANE ivec isub(ivec a, ivec b) { return I(_mm512_sub_epi32(M(a), M(b))); }
LANE ivec iadd(ivec a, ivec b) { return I(_mm512_add_epi32(M(a), M(b))); }
LANE ivec imin(ivec a, ivec b) { return I(_mm512_min_epi32(M(a), M(b))); }
LANE ivec ixor(ivec a, ivec b) { return I(_mm512_xor_si512(M(a), M(b))); }
LANE ivec ior(ivec a, ivec b) { return I(_mm512_or_si512(M(a), M(b))); }
LANE int32_t isum(ivec a) { return _mm512_reduce_add_epi32(M(a)); }
LANE ivec imax(ivec a, ivec b) { return I(_mm512_max_epi32(M(a), M(b))); }
LANE ivec ishift(ivec a, ivec n) { return I(_mm512_srav_epi32(M(a), M(n))); }
LANE uint32_t iabove(ivec a, ivec b) { return _mm512_cmpgt_epi32_mask(M(a), M(b)); }
LANE ivec icount_above(ivec s, ivec a, ivec b) { return I(_mm512_mask_sub_epi32(M(s), (__mmask16)iabove(a, b), M(s), M(isplat(-1)))); }
LANE ivec dot4(ivec s, ivec row, ivec query) { return I(_mm512_dpbusd_epi32(M(s), M(row), M(query))); }
LANE ivec bmin(ivec a, ivec b) { return I(_mm512_min_epu8(M(a), M(b))); }
LANE ivec bmax(ivec a, ivec b) { return I(_mm512_max_epu8(M(a), M(b))); }
LANE ivec iand(ivec a, ivec b) { return I(_mm512_and_si512(M(a), M(b))); }
LANE ivec badd(ivec a, ivec b) { return I(_mm512_add_epi8(M(a), M(b))); }
LANE ivec hsub(ivec a, ivec b) { return I(_mm512_sub_epi16(M(a), M(b))); }
LANE ivec imul(ivec a, ivec b) { return I(_mm512_mullo_epi32(M(a), M(b))); }
LANE ivec add_squares(ivec s, ivec a) { return I(_mm512_dpwssd_epi32(M(s), M(a), M(a))); }
LANE ivec iparity(ivec a, ivec b, ivec c) { return I(_mm512_ternarylogic_epi32(M(a), M(b), M(c), 0x96)); }
LANE ivec imajority(ivec a, ivec b, ivec c) { return I(_mm512_ternarylogic_epi32(M(a), M(b), M(c), 0xe8)); }
LANE ivec izip_low(ivec a, ivec b) { return I(_mm512_permutex2var_epi32(M(a), _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0), M(b))); }
LANE ivec izip_high(ivec a, ivec b) { return I(_mm512_permutex2var_epi32(M(a), _mm512_set_epi32(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8), M(b))); }
LANE void store_set_lanes(int32_t *out, uint32_t m, int32_t first) { istore(out, iadd(isplat(first), I(_mm512_maskz_compress_epi32((__mmask16)m, _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0))))); }

typedef __m512 svec;
LANE svec sload(const float *p) { return _mm512_loadu_ps(p); }
LANE void sstore(float *p, svec a) { _mm512_storeu_ps(p, a); }
LANE svec ssplat(float v) { return _mm512_set1_ps(v); }
LANE svec sadd(svec a, svec b) { return _mm512_add_ps(a, b); }
LANE svec ssub(svec a, svec b) { return _mm512_sub_ps(a, b); }
LANE svec smul(svec a, svec b) { return _mm512_mul_ps(a, b); }
LANE svec smul_add(svec s, svec a, svec b) { return _mm512_fmadd_ps(a, b, s); }
LANE svec smin(svec a, svec b) { return _mm512_min_ps(a, b); }
LANE svec smax(svec a, svec b) { return _mm512_max_ps(a, b); }
LANE svec sfrom_ints(ivec a) { return _mm512_cvtepi32_ps(M(a)); }
LANE ivec iround(svec a) { return I(_mm512_cvtps_epi32(a)); }
LANE uint32_t sat_most(svec a, svec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
LANE float ssum(svec a) { return _mm512_reduce_add_ps(a); }
#undef I
#undef M

/* AVX2, with or without AVX-VNNI. */
#include <immintrin.h>
enum { WIDTH = 4, LANES = 8, TILE_VECTORS = 2, ROW_OFFSET = 128 };

typedef __m256d dvec;
LANE dvec dload(const double *p) { return _mm256_loadu_pd(p); }
LANE dvec dload_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
LANE void dstore(double *p, dvec a) { _mm256_storeu_pd(p, a); }
LANE dvec dload_ints(const int32_t *p) { return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)p)); }
/* For each mask, the halves of the set lanes, four bits each. */
static const int32_t PACKED[16] = {0, 0x10, 0x32, 0x3210, 0x54, 0x5410, 0x5432, 0x543210, 0x76, 0x7610, 0x7632, 0x763210, 0x7654, 0x765410, 0x765432, 0x76543210};
LANE dvec dpack(uint32_t m, dvec a) { return _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(a), _mm256_srlv_epi32(_mm256_set1_epi32(PACKED[m & 15]), _mm256_set_epi32(28, 24, 20, 16, 12, 8, 4, 0)))); }
LANE void dstore_bytes(uint8_t *p, dvec a) { int32_t w = _mm_cvtsi128_si32(_mm_shuffle_epi8(_mm256_cvttpd_epi32(a), _mm_set1_epi32(0x0c080400))); memcpy(p, &w, 4); }
LANE dvec dsplat(double v) { return _mm256_set1_pd(v); }
LANE dvec dadd(dvec a, dvec b) { return _mm256_add_pd(a, b); }
LANE dvec dsub(dvec a, dvec b) { return _mm256_sub_pd(a, b); }
LANE dvec dmul(dvec a, dvec b) { return _mm256_mul_pd(a, b); }
LANE dvec ddiv(dvec a, dvec b) { return _mm256_div_pd(a, b); }
LANE dvec dmin(dvec a, dvec b) { return _mm256_min_pd(a, b); }
LANE dvec dmax(dvec a, dvec b) { return _mm256_max_pd(a, b); }
LANE dvec dabs(dvec a) { return _mm256_andnot_pd(dsplat(-0.0), a); }
LANE dvec dsqrt(dvec a) { return _mm256_sqrt_pd(a); }
LANE dvec dadd_if_less(dvec s, dvec v, dvec a, dvec b) { return dadd(s, _mm256_and_pd(v, _mm256_cmp_pd(a, b, _CMP_LT_OQ))); }
LANE dvec dchoose(uint32_t m, dvec a, dvec b) { return _mm256_blendv_pd(b, a, _mm256_castsi256_pd(_mm256_sllv_epi64(_mm256_set1_epi64x(m), _mm256_set_epi64x(60, 61, 62, 63)))); }
LANE uint32_t dat_most(dvec a, dvec b) { return (uint32_t)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ)); }
LANE double dfirst(dvec a) { return _mm_cvtsd_f64(_mm256_castpd256_pd128(a)); }
LANE double dleast(dvec a) { a = dmin(a, _mm256_permute2f128_pd(a, a, 1)); return dfirst(dmin(a, _mm256_permute_pd(a, 5))); }
LANE double dmost(dvec a) { a = dmax(a, _mm256_permute2f128_pd(a, a, 1)); return dfirst(dmax(a, _mm256_permute_pd(a, 5))); }
LANE double dsum(dvec a) { a = dadd(a, _mm256_permute2f128_pd(a, a, 1)); return dfirst(dadd(a, _mm256_permute_pd(a, 5))); }

#if defined(__GNUC__)
/* 32-bit lanes keep GCC's accumulators in registers, as in avx512.h. */
typedef int32_t ivec __attribute__((vector_size(32)));
#define I(a) ((ivec)(a))
#define M(a) ((__m256i)(a))
#else
typedef __m256i ivec;
#define I(a) (a)
#define M(a) (a)
#endif
LANE ivec iload(const int32_t *p) { return I(_mm256_loadu_si256((const __m256i *)p)); }
LANE void istore(int32_t *p, ivec a) { _mm256_storeu_si256((__m256i *)p, M(a)); }
LANE ivec isplat(int32_t v) { return I(_mm256_set1_epi32(v)); }
LANE ivec isub(ivec a, ivec b) { return I(_mm256_sub_epi32(M(a), M(b))); }
LANE ivec imax(ivec a, ivec b) { return I(_mm256_max_epi32(M(a), M(b))); }
LANE ivec ishift(ivec a, ivec n) { return I(_mm256_srav_epi32(M(a), M(n))); }
LANE uint32_t iabove(ivec a, ivec b) { return (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(M(a), M(b)))); }
LANE ivec icount_above(ivec s, ivec a, ivec b) { return isub(s, I(_mm256_cmpgt_epi32(M(a), M(b)))); }
LANE ivec bmin(ivec a, ivec b) { return I(_mm256_min_epu8(M(a), M(b))); }
LANE ivec bmax(ivec a, ivec b) { return I(_mm256_max_epu8(M(a), M(b))); }
LANE ivec iand(ivec a, ivec b) { return I(_mm256_and_si256(M(a), M(b))); }
#if defined(NEARKIN_AVXVNNI)
enum { TILE_QUERIES = 6, QUERY_TOP = 127 };
LANE ivec dot4(ivec s, ivec row, ivec query) { return I(_mm256_dpbusd_avx_epi32(M(s), M(row), M(query))); }
#else
/* maddubs saturates at 16 bits, and 2 * 255 * 64 just fits. */
enum { TILE_QUERIES = 4, QUERY_TOP = 64 };
LANE ivec dot4(ivec s, ivec row, ivec query) { return I(_mm256_add_epi32(M(s), _mm256_madd_epi16(_mm256_maddubs_epi16(M(row), M(query)), _mm256_set1_epi16(1)))); }
#endif
#undef I
#undef M

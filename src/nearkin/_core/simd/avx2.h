/* AVX2, with or without AVX-VNNI. */
#include <immintrin.h>
enum { WIDTH = 4, LANES = 8, TILE_VECTORS = 2, ROW_OFFSET = 128 };

typedef __m256d dvec;
LANE dvec dload(const double *p) { return _mm256_loadu_pd(p); }
LANE dvec dload_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
LANE dvec dbuild(const double *p) { return _mm256_set_pd(p[3], p[2], p[1], p[0]); }
LANE dvec dbuild_floats(const float *p) { return _mm256_cvtps_pd(_mm_set_ps(p[3], p[2], p[1], p[0])); }
LANE dvec dload_halves(const uint16_t *p) { return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)p))); }
LANE dvec dload_bfloats(const uint16_t *p) { return _mm256_cvtps_pd(_mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const __m128i *)p)))); }
LANE dvec dload_int8(const int8_t *p) { return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(word_at(p)))); }
LANE dvec dload_uint8(const uint8_t *p) { return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(word_at(p)))); }
LANE void dstore(double *p, dvec a) { _mm256_storeu_pd(p, a); }
LANE dvec dload_ints(const int32_t *p) { return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)p)); }
/* For each mask, the halves of the set lanes, four bits each. */
static const int32_t PACKED[16] = {0, 0x10, 0x32, 0x3210, 0x54, 0x5410, 0x5432, 0x543210, 0x76, 0x7610, 0x7632, 0x763210, 0x7654, 0x765410, 0x765432, 0x76543210};
LANE dvec dpack(uint32_t m, dvec a) { return _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(a), _mm256_srlv_epi32(_mm256_set1_epi32(PACKED[m & 15]), _mm256_set_epi32(28, 24, 20, 16, 12, 8, 4, 0)))); }
LANE void dstore_low_bytes(uint8_t *p, dvec a) { int32_t w = _mm_cvtsi128_si32(_mm_shuffle_epi8(_mm_castps_si128(_mm_shuffle_ps(_mm256_castps256_ps128(_mm256_castpd_ps(a)), _mm256_extractf128_ps(_mm256_castpd_ps(a), 1), 0x88)), _mm_set1_epi32(0x0c080400))); memcpy(p, &w, 4); }
LANE dvec dsplat(double v) { return _mm256_set1_pd(v); }
LANE dvec dadd(dvec a, dvec b) { return _mm256_add_pd(a, b); }
LANE dvec dsub(dvec a, dvec b) { return _mm256_sub_pd(a, b); }
LANE dvec dmul(dvec a, dvec b) { return _mm256_mul_pd(a, b); }
LANE dvec dmul_add(dvec s, dvec a, dvec b) { return _mm256_fmadd_pd(a, b, s); }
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

#if defined(__GNUC__) || defined(__clang__)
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
LANE ivec iadd(ivec a, ivec b) { return I(_mm256_add_epi32(M(a), M(b))); }
LANE ivec imin(ivec a, ivec b) { return I(_mm256_min_epi32(M(a), M(b))); }
LANE ivec ixor(ivec a, ivec b) { return I(_mm256_xor_si256(M(a), M(b))); }
LANE ivec ior(ivec a, ivec b) { return I(_mm256_or_si256(M(a), M(b))); }
LANE int32_t isum4(__m128i a) { a = _mm_add_epi32(a, _mm_unpackhi_epi64(a, a)); return _mm_cvtsi128_si32(_mm_add_epi32(a, _mm_srli_epi64(a, 32))); }
LANE int32_t isum(ivec a) { return isum4(_mm_add_epi32(_mm256_castsi256_si128(M(a)), _mm256_extracti128_si256(M(a), 1))); }
LANE ivec imax(ivec a, ivec b) { return I(_mm256_max_epi32(M(a), M(b))); }
LANE ivec ishift(ivec a, ivec n) { return I(_mm256_srav_epi32(M(a), M(n))); }
LANE uint32_t iabove(ivec a, ivec b) { return (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(M(a), M(b)))); }
LANE ivec icount_above(ivec s, ivec a, ivec b) { return isub(s, I(_mm256_cmpgt_epi32(M(a), M(b)))); }
LANE ivec bmin(ivec a, ivec b) { return I(_mm256_min_epu8(M(a), M(b))); }
LANE ivec bmax(ivec a, ivec b) { return I(_mm256_max_epu8(M(a), M(b))); }
LANE ivec iand(ivec a, ivec b) { return I(_mm256_and_si256(M(a), M(b))); }
LANE ivec badd(ivec a, ivec b) { return I(_mm256_add_epi8(M(a), M(b))); }
LANE ivec hsub(ivec a, ivec b) { return I(_mm256_sub_epi16(M(a), M(b))); }
LANE ivec imul(ivec a, ivec b) { return I(_mm256_mullo_epi32(M(a), M(b))); }
LANE ivec iparity(ivec a, ivec b, ivec c) { return ixor(ixor(a, b), c); }
LANE ivec imajority(ivec a, ivec b, ivec c) { return ior(iand(a, b), iand(ixor(a, b), c)); }
LANE ivec izip_low(ivec a, ivec b) { return I(_mm256_permute2x128_si256(_mm256_unpacklo_epi32(M(a), M(b)), _mm256_unpackhi_epi32(M(a), M(b)), 0x20)); }
LANE ivec izip_high(ivec a, ivec b) { return I(_mm256_permute2x128_si256(_mm256_unpacklo_epi32(M(a), M(b)), _mm256_unpackhi_epi32(M(a), M(b)), 0x31)); }
LANE void store_set_lanes(int32_t *out, uint32_t m, int32_t first) { for (int l = 0; l < LANES; l++) { *out = first + l; out += m >> l & 1; } }

typedef __m256 svec;
LANE svec sload(const float *p) { return _mm256_loadu_ps(p); }
LANE void sstore(float *p, svec a) { _mm256_storeu_ps(p, a); }
LANE svec ssplat(float v) { return _mm256_set1_ps(v); }
LANE svec sadd(svec a, svec b) { return _mm256_add_ps(a, b); }
LANE svec ssub(svec a, svec b) { return _mm256_sub_ps(a, b); }
LANE svec smul(svec a, svec b) { return _mm256_mul_ps(a, b); }
LANE svec smul_add(svec s, svec a, svec b) { return _mm256_fmadd_ps(a, b, s); }
LANE svec smin(svec a, svec b) { return _mm256_min_ps(a, b); }
LANE svec smax(svec a, svec b) { return _mm256_max_ps(a, b); }
LANE svec sfrom_ints(ivec a) { return _mm256_cvtepi32_ps(M(a)); }
LANE ivec iround(svec a) { return I(_mm256_cvtps_epi32(a)); }
LANE uint32_t sat_most(svec a, svec b) { return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }
LANE float ssum4(__m128 a) { a = _mm_add_ps(a, _mm_movehl_ps(a, a)); return _mm_cvtss_f32(_mm_add_ss(a, _mm_movehdup_ps(a))); }
LANE float ssum(svec a) { return ssum4(_mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1))); }

#if defined(NEARKIN_AVXVNNI)
enum { TILE_QUERIES = 6, QUERY_TOP = 127 };
LANE ivec dot4(ivec s, ivec row, ivec query) { return I(_mm256_dpbusd_avx_epi32(M(s), M(row), M(query))); }
LANE ivec add_squares(ivec s, ivec a) { return I(_mm256_dpwssd_avx_epi32(M(s), M(a), M(a))); }
#else
LANE ivec add_squares(ivec s, ivec a) { return iadd(s, I(_mm256_madd_epi16(M(a), M(a)))); }
/* maddubs saturates at 16 bits, and 2 * 255 * 64 just fits. */
enum { TILE_QUERIES = 4, QUERY_TOP = 64 };
LANE ivec dot4(ivec s, ivec row, ivec query) { return I(_mm256_add_epi32(M(s), _mm256_madd_epi16(_mm256_maddubs_epi16(M(row), M(query)), _mm256_set1_epi16(1)))); }
#define NEARKIN_SHORT_SUMS
enum { SHORT_SUMS = 1 };
LANE ivec dot2(ivec s, ivec row, ivec query) { return I(_mm256_add_epi16(M(s), _mm256_maddubs_epi16(M(row), M(query)))); }
LANE ivec add_halves(ivec a) { return I(_mm256_madd_epi16(M(a), _mm256_set1_epi16(1))); }
#endif
#undef I
#undef M

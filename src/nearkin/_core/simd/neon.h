/* AArch64 NEON with the dot-product extension. */
#include <arm_neon.h>
enum { WIDTH = 2, LANES = 4, TILE_QUERIES = 5, TILE_VECTORS = 4, QUERY_TOP = 127, ROW_OFFSET = 0 };
static const uint64_t DOUBLE_BITS[2] = {1, 2};
static const uint32_t INT_BITS[4] = {1, 2, 4, 8};

typedef float64x2_t dvec;
LANE dvec dload(const double *p) { return vld1q_f64(p); }
LANE dvec dbuild(const double *p) { return vsetq_lane_f64(p[1], vdupq_n_f64(p[0]), 1); }
LANE dvec dbuild_floats(const float *p) { return vcvt_f64_f32(vset_lane_f32(p[1], vdup_n_f32(p[0]), 1)); }
LANE dvec dload_floats(const float *p) { return vcvt_f64_f32(vld1_f32(p)); }
LANE dvec dload_halves(const uint16_t *p) { return vcvt_f64_f32(vget_low_f32(vcvt_f32_f16(vreinterpret_f16_s32(vdup_n_s32(word_at(p)))))); }
LANE dvec dload_bfloats(const uint16_t *p) { return vcvt_f64_f32(vreinterpret_f32_u16(vzip1_u16(vdup_n_u16(0), vreinterpret_u16_s32(vdup_n_s32(word_at(p)))))); }
LANE dvec dload_int8(const int8_t *p) { return vsetq_lane_f64(p[1], vdupq_n_f64(p[0]), 1); }
LANE dvec dload_uint8(const uint8_t *p) { return vsetq_lane_f64(p[1], vdupq_n_f64(p[0]), 1); }
LANE void dstore(double *p, dvec a) { vst1q_f64(p, a); }
LANE dvec dload_ints(const int32_t *p) { return vcvtq_f64_s64(vmovl_s32(vld1_s32(p))); }
LANE dvec dpack(uint32_t m, dvec a) { return vbslq_f64(vdupq_n_u64(0 - (uint64_t)(m & 1)), a, vextq_f64(a, a, 1)); }
LANE void dstore_low_bytes(uint8_t *p, dvec a) { vst1q_lane_u8(p, vreinterpretq_u8_f64(a), 0); vst1q_lane_u8(p + 1, vreinterpretq_u8_f64(a), 8); }
LANE dvec dsplat(double v) { return vdupq_n_f64(v); }
LANE dvec dadd(dvec a, dvec b) { return vaddq_f64(a, b); }
LANE dvec dsub(dvec a, dvec b) { return vsubq_f64(a, b); }
LANE dvec dmul(dvec a, dvec b) { return vmulq_f64(a, b); }
LANE dvec dmul_add(dvec s, dvec a, dvec b) { return vfmaq_f64(s, a, b); }
LANE dvec ddiv(dvec a, dvec b) { return vdivq_f64(a, b); }
LANE dvec dmin(dvec a, dvec b) { return vminq_f64(a, b); }
LANE dvec dmax(dvec a, dvec b) { return vmaxq_f64(a, b); }
LANE dvec dabs(dvec a) { return vabsq_f64(a); }
LANE dvec dsqrt(dvec a) { return vsqrtq_f64(a); }
LANE dvec dadd_if_less(dvec s, dvec v, dvec a, dvec b) { return vbslq_f64(vcltq_f64(a, b), dadd(s, v), s); }
LANE dvec dchoose(uint32_t m, dvec a, dvec b) { return vbslq_f64(vtstq_u64(vdupq_n_u64(m), vld1q_u64(DOUBLE_BITS)), a, b); }
LANE uint32_t dat_most(dvec a, dvec b) { return (uint32_t)vaddvq_u64(vandq_u64(vcleq_f64(a, b), vld1q_u64(DOUBLE_BITS))); }
LANE double dfirst(dvec a) { return vgetq_lane_f64(a, 0); }
LANE double dleast(dvec a) { return vminvq_f64(a); }
LANE double dmost(dvec a) { return vmaxvq_f64(a); }
LANE double dsum(dvec a) { return vaddvq_f64(a); }

typedef int32x4_t ivec;
LANE ivec iload(const int32_t *p) { return vld1q_s32(p); }
LANE void istore(int32_t *p, ivec a) { vst1q_s32(p, a); }
LANE ivec isplat(int32_t v) { return vdupq_n_s32(v); }
LANE ivec isub(ivec a, ivec b) { return vsubq_s32(a, b); }
LANE ivec iadd(ivec a, ivec b) { return vaddq_s32(a, b); }
LANE ivec imin(ivec a, ivec b) { return vminq_s32(a, b); }
LANE ivec ixor(ivec a, ivec b) { return veorq_s32(a, b); }
LANE ivec ior(ivec a, ivec b) { return vorrq_s32(a, b); }
LANE int32_t isum(ivec a) { return vaddvq_s32(a); }
LANE ivec imax(ivec a, ivec b) { return vmaxq_s32(a, b); }
LANE ivec ishift(ivec a, ivec n) { return vshlq_s32(a, vnegq_s32(n)); }
LANE uint32_t iabove(ivec a, ivec b) { return vaddvq_u32(vandq_u32(vcgtq_s32(a, b), vld1q_u32(INT_BITS))); }
LANE ivec icount_above(ivec s, ivec a, ivec b) { return isub(s, vreinterpretq_s32_u32(vcgtq_s32(a, b))); }
LANE ivec dot4(ivec s, ivec row, ivec query) { return vdotq_s32(s, veorq_s8(vreinterpretq_s8_s32(row), vdupq_n_s8(-128)), vreinterpretq_s8_s32(query)); }
LANE ivec bmin(ivec a, ivec b) { return vreinterpretq_s32_u8(vminq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b))); }
LANE ivec bmax(ivec a, ivec b) { return vreinterpretq_s32_u8(vmaxq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b))); }
LANE ivec iand(ivec a, ivec b) { return vandq_s32(a, b); }
LANE ivec badd(ivec a, ivec b) { return vreinterpretq_s32_u8(vaddq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b))); }
LANE ivec hsub(ivec a, ivec b) { return vreinterpretq_s32_u16(vsubq_u16(vreinterpretq_u16_s32(a), vreinterpretq_u16_s32(b))); }
LANE ivec imul(ivec a, ivec b) { return vmulq_s32(a, b); }
LANE ivec add_squares(ivec s, ivec a) { int16x8_t h = vreinterpretq_s16_s32(a); return iadd(s, vpaddq_s32(vmull_s16(vget_low_s16(h), vget_low_s16(h)), vmull_high_s16(h, h))); }
LANE ivec iparity(ivec a, ivec b, ivec c) { return ixor(ixor(a, b), c); }
LANE ivec imajority(ivec a, ivec b, ivec c) { return vbslq_s32(vreinterpretq_u32_s32(ixor(a, b)), c, a); }
LANE ivec izip_low(ivec a, ivec b) { return vzip1q_s32(a, b); }
LANE ivec izip_high(ivec a, ivec b) { return vzip2q_s32(a, b); }
LANE void store_set_lanes(int32_t *out, uint32_t m, int32_t first) { for (int l = 0; l < LANES; l++) { *out = first + l; out += m >> l & 1; } }

typedef float32x4_t svec;
LANE svec sload(const float *p) { return vld1q_f32(p); }
LANE void sstore(float *p, svec a) { vst1q_f32(p, a); }
LANE svec ssplat(float v) { return vdupq_n_f32(v); }
LANE svec sadd(svec a, svec b) { return vaddq_f32(a, b); }
LANE svec ssub(svec a, svec b) { return vsubq_f32(a, b); }
LANE svec smul(svec a, svec b) { return vmulq_f32(a, b); }
LANE svec smul_add(svec s, svec a, svec b) { return vfmaq_f32(s, a, b); }
LANE svec smin(svec a, svec b) { return vminq_f32(a, b); }
LANE svec smax(svec a, svec b) { return vmaxq_f32(a, b); }
LANE svec sfrom_ints(ivec a) { return vcvtq_f32_s32(a); }
LANE ivec iround(svec a) { return vcvtnq_s32_f32(a); }
LANE uint32_t sat_most(svec a, svec b) { return vaddvq_u32(vandq_u32(vcleq_f32(a, b), vld1q_u32(INT_BITS))); }
LANE float ssum(svec a) { return vaddvq_f32(a); }

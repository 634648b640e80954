/* Plain C, which every compiler accepts and may vectorise. */
#include <math.h>
enum { WIDTH = 1, LANES = 4, TILE_QUERIES = 2, TILE_VECTORS = 4, QUERY_TOP = 64, ROW_OFFSET = 128 };

typedef double dvec;
LANE dvec dload(const double *p) { return *p; }
LANE dvec dload_floats(const float *p) { return *p; }
LANE dvec dbuild(const double *p) { return *p; }
LANE dvec dbuild_floats(const float *p) { return *p; }
LANE float float_of(uint32_t bits) { float v; memcpy(&v, &bits, 4); return v; }
/* With a float16's bits in a float32's places, a finite value is 2**112 times too small. */
LANE dvec dload_halves(const uint16_t *p) { return (double)float_of((uint32_t)(*p & 0x8000) << 16 | (uint32_t)(*p & 0x7fff) << 13 | ((*p & 0x7c00) == 0x7c00 ? 0x7f800000u : 0)) * 0x1p112; }
LANE dvec dload_bfloats(const uint16_t *p) { return float_of((uint32_t)*p << 16); }
LANE dvec dload_int8(const int8_t *p) { return *p; }
LANE dvec dload_uint8(const uint8_t *p) { return *p; }
LANE void dstore(double *p, dvec a) { *p = a; }
LANE dvec dload_ints(const int32_t *p) { return *p; }
LANE dvec dpack(uint32_t m, dvec a) { (void)m; return a; }
LANE void dstore_low_bytes(uint8_t *p, dvec a) { uint64_t bits; memcpy(&bits, &a, 8); *p = (uint8_t)bits; }
LANE dvec dsplat(double v) { return v; }
LANE dvec dadd(dvec a, dvec b) { return a + b; }
LANE dvec dsub(dvec a, dvec b) { return a - b; }
LANE dvec dmul(dvec a, dvec b) { return a * b; }
LANE dvec dmul_add(dvec s, dvec a, dvec b) { return s + a * b; }
LANE dvec ddiv(dvec a, dvec b) { return a / b; }
LANE dvec dmin(dvec a, dvec b) { return a < b ? a : b; }
LANE dvec dmax(dvec a, dvec b) { return a > b ? a : b; }
LANE dvec dabs(dvec a) { return fabs(a); }
LANE dvec dsqrt(dvec a) { return sqrt(a); }
LANE dvec dadd_if_less(dvec s, dvec v, dvec a, dvec b) { return s + (a < b ? v : 0); }
LANE dvec dchoose(uint32_t m, dvec a, dvec b) { return m & 1 ? a : b; }
LANE uint32_t dat_most(dvec a, dvec b) { return a <= b; }
LANE double dfirst(dvec a) { return a; }
LANE double dleast(dvec a) { return a; }
LANE double dmost(dvec a) { return a; }
LANE double dsum(dvec a) { return a; }

typedef union { int32_t i[4]; int16_t h[8]; uint8_t u[16]; } ivec;
#define EACH(n, statement) for (int l = 0; l < n; l++) statement
LANE ivec iload(const int32_t *p) { ivec a; memcpy(&a, p, sizeof a); return a; }
LANE void istore(int32_t *p, ivec a) { memcpy(p, &a, sizeof a); }
LANE ivec isplat(int32_t v) { ivec a; EACH(4, a.i[l] = v); return a; }
LANE ivec isub(ivec a, ivec b) { EACH(4, a.i[l] = (int32_t)((uint32_t)a.i[l] - (uint32_t)b.i[l])); return a; }
LANE ivec iadd(ivec a, ivec b) { EACH(4, a.i[l] = (int32_t)((uint32_t)a.i[l] + (uint32_t)b.i[l])); return a; }
LANE ivec imin(ivec a, ivec b) { EACH(4, a.i[l] = a.i[l] < b.i[l] ? a.i[l] : b.i[l]); return a; }
LANE ivec ixor(ivec a, ivec b) { EACH(4, a.i[l] ^= b.i[l]); return a; }
LANE ivec ior(ivec a, ivec b) { EACH(4, a.i[l] |= b.i[l]); return a; }
LANE int32_t isum(ivec a) { uint32_t s = 0; EACH(4, s += (uint32_t)a.i[l]); return (int32_t)s; }
LANE ivec imax(ivec a, ivec b) { EACH(4, a.i[l] = a.i[l] > b.i[l] ? a.i[l] : b.i[l]); return a; }
LANE ivec ishift(ivec a, ivec n) { EACH(4, a.i[l] >>= n.i[l]); return a; }
LANE uint32_t iabove(ivec a, ivec b) { uint32_t m = 0; EACH(4, m |= (uint32_t)(a.i[l] > b.i[l]) << l); return m; }
LANE ivec icount_above(ivec s, ivec a, ivec b) { EACH(4, s.i[l] += a.i[l] > b.i[l]); return s; }
/* In 16-bit halves, which any vector unit can multiply; 2 * 255 * 64 just fits. */
LANE ivec products_in_halves(ivec row, ivec query) { EACH(8, row.h[l] = (int16_t)((row.h[l] & 255) * ((int16_t)((uint16_t)query.h[l] << 8) >> 8) + ((uint16_t)row.h[l] >> 8) * (query.h[l] >> 8))); return row; }
LANE ivec dot4(ivec s, ivec row, ivec query) { ivec p = products_in_halves(row, query); EACH(4, s.i[l] += ((int32_t)((uint32_t)p.i[l] << 16) >> 16) + (p.i[l] >> 16)); return s; }
LANE ivec bmin(ivec a, ivec b) { EACH(16, a.u[l] = a.u[l] < b.u[l] ? a.u[l] : b.u[l]); return a; }
LANE ivec bmax(ivec a, ivec b) { EACH(16, a.u[l] = a.u[l] > b.u[l] ? a.u[l] : b.u[l]); return a; }
LANE ivec iand(ivec a, ivec b) { EACH(4, a.i[l] &= b.i[l]); return a; }
LANE ivec badd(ivec a, ivec b) { EACH(16, a.u[l] = (uint8_t)(a.u[l] + b.u[l])); return a; }
LANE ivec hsub(ivec a, ivec b) { EACH(8, a.h[l] = (int16_t)(a.h[l] - b.h[l])); return a; }
LANE ivec imul(ivec a, ivec b) { EACH(4, a.i[l] = (int32_t)((uint32_t)a.i[l] * (uint32_t)b.i[l])); return a; }
LANE ivec add_squares(ivec s, ivec a) { EACH(4, s.i[l] = (int32_t)((uint32_t)s.i[l] + (uint32_t)(a.h[2 * l] * a.h[2 * l]) + (uint32_t)(a.h[2 * l + 1] * a.h[2 * l + 1]))); return s; }
LANE ivec iparity(ivec a, ivec b, ivec c) { return ixor(ixor(a, b), c); }
LANE ivec imajority(ivec a, ivec b, ivec c) { return ior(iand(a, b), iand(ixor(a, b), c)); }
LANE ivec izip_low(ivec a, ivec b) { ivec r; EACH(4, r.i[l] = (l & 1 ? b : a).i[l / 2]); return r; }
LANE ivec izip_high(ivec a, ivec b) { ivec r; EACH(4, r.i[l] = (l & 1 ? b : a).i[2 + l / 2]); return r; }
LANE void store_set_lanes(int32_t *out, uint32_t m, int32_t first) { for (int l = 0; l < LANES; l++) { *out = first + l; out += m >> l & 1; } }

typedef struct { float f[4]; } svec;
LANE svec sload(const float *p) { svec a; memcpy(&a, p, sizeof a); return a; }
LANE void sstore(float *p, svec a) { memcpy(p, &a, sizeof a); }
LANE svec ssplat(float v) { svec a; EACH(4, a.f[l] = v); return a; }
LANE svec sadd(svec a, svec b) { EACH(4, a.f[l] += b.f[l]); return a; }
LANE svec ssub(svec a, svec b) { EACH(4, a.f[l] -= b.f[l]); return a; }
LANE svec smul(svec a, svec b) { EACH(4, a.f[l] *= b.f[l]); return a; }
LANE svec smul_add(svec s, svec a, svec b) { return sadd(s, smul(a, b)); }
LANE svec smin(svec a, svec b) { EACH(4, a.f[l] = a.f[l] < b.f[l] ? a.f[l] : b.f[l]); return a; }
LANE svec smax(svec a, svec b) { EACH(4, a.f[l] = a.f[l] > b.f[l] ? a.f[l] : b.f[l]); return a; }
LANE svec sfrom_ints(ivec a) { svec r; EACH(4, r.f[l] = (float)a.i[l]); return r; }
LANE ivec iround(svec a) { ivec r; EACH(4, r.i[l] = (int32_t)lrintf(a.f[l])); return r; }
LANE uint32_t sat_most(svec a, svec b) { uint32_t m = 0; EACH(4, m |= (uint32_t)(a.f[l] <= b.f[l]) << l); return m; }
LANE float ssum(svec a) { return (a.f[0] + a.f[2]) + (a.f[1] + a.f[3]); }
#undef EACH

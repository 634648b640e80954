/* Plain C, which every compiler accepts and may vectorise. */
#include <math.h>
enum { WIDTH = 1, LANES = 4, TILE_QUERIES = 2, TILE_VECTORS = 4, QUERY_TOP = 64, ROW_OFFSET = 128 };

typedef double dvec;
LANE dvec dload(const double *p) { return *p; }
LANE dvec dload_floats(const float *p) { return *p; }
LANE void dstore(double *p, dvec a) { *p = a; }
LANE dvec dload_ints(const int32_t *p) { return *p; }
LANE dvec dpack(uint32_t m, dvec a) { (void)m; return a; }
LANE void dstore_bytes(uint8_t *p, dvec a) { *p = (uint8_t)(int)a; }
LANE dvec dsplat(double v) { return v; }
LANE dvec dadd(dvec a, dvec b) { return a + b; }
LANE dvec dsub(dvec a, dvec b) { return a - b; }
LANE dvec dmul(dvec a, dvec b) { return a * b; }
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
LANE ivec imax(ivec a, ivec b) { EACH(4, a.i[l] = a.i[l] > b.i[l] ? a.i[l] : b.i[l]); return a; }
LANE ivec ishift(ivec a, ivec n) { EACH(4, a.i[l] >>= n.i[l]); return a; }
LANE uint32_t iabove(ivec a, ivec b) { uint32_t m = 0; EACH(4, m |= (uint32_t)(a.i[l] > b.i[l]) << l); return m; }
LANE ivec icount_above(ivec s, ivec a, ivec b) { EACH(4, s.i[l] += a.i[l] > b.i[l]); return s; }
/* In 16-bit halves, which any vector unit can multiply; 2 * 255 * 64 just fits. */
LANE ivec dot2(ivec row, ivec query) { EACH(8, row.h[l] = (int16_t)((row.h[l] & 255) * ((int16_t)((uint16_t)query.h[l] << 8) >> 8) + ((uint16_t)row.h[l] >> 8) * (query.h[l] >> 8))); return row; }
LANE ivec dot4(ivec s, ivec row, ivec query) { ivec p = dot2(row, query); EACH(4, s.i[l] += ((int32_t)((uint32_t)p.i[l] << 16) >> 16) + (p.i[l] >> 16)); return s; }
LANE ivec bmin(ivec a, ivec b) { EACH(16, a.u[l] = a.u[l] < b.u[l] ? a.u[l] : b.u[l]); return a; }
LANE ivec bmax(ivec a, ivec b) { EACH(16, a.u[l] = a.u[l] > b.u[l] ? a.u[l] : b.u[l]); return a; }
LANE ivec iand(ivec a, ivec b) { EACH(4, a.i[l] &= b.i[l]); return a; }
#undef EACH

# What every header in this folder provides.
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd/lanes.h" nogil:
    enum:
        WIDTH  # doubles in a dvec
        LANES  # 32-bit words in an ivec; a word holds a score, or four codes of one row
        TILE_QUERIES  # the 8-bit tile, which must fit in registers: this many queries ...
        TILE_VECTORS  # ... by this many ivecs of rows
        QUERY_TOP  # the largest query code that dot4 takes
        ROW_OFFSET  # 128 where dot4 reads a row's byte as it is stored, 0 where it takes the 128 off
        OWN_TILE  # 1 where the header defines NEARKIN_OWN_TILE and replaces the tile: see linalg/tile.pxi
        SHORT_SUMS  # 1 where the header defines NEARKIN_SHORT_SUMS, since dot2 is faster than dot4

    int lowest_bit(uint64_t)
    int bit_count(uint32_t)
    void prefetch(const void*)

    ctypedef struct dvec:
        pass
    dvec dload(const double*)
    dvec dload_floats(const float*)
    dvec dbuild(const double*)  # loads values that were just written one by one, on which `dload` would stall
    dvec dbuild_floats(const float*)
    dvec dload_halves(const uint16_t*)  # float16
    dvec dload_bfloats(const uint16_t*)
    dvec dload_int8(const int8_t*)
    dvec dload_uint8(const uint8_t*)
    dvec dload_ints(const int32_t*)
    dvec dpack(uint32_t mask, dvec)  # moves the lanes whose bits are set to the front
    void dstore(double*, dvec)
    void dstore_low_bytes(uint8_t*, dvec)  # the lowest eight bits of each lane's significand
    dvec dsplat(double)
    dvec dadd(dvec, dvec)
    dvec dsub(dvec, dvec)
    dvec dmul(dvec, dvec)
    dvec dmul_add(dvec total, dvec a, dvec b)  # rounds once or twice, so never for a distance
    dvec ddiv(dvec, dvec)
    dvec dmin(dvec, dvec)
    dvec dmax(dvec, dvec)
    dvec dabs(dvec)
    dvec dsqrt(dvec)
    dvec dadd_if_less(dvec total, dvec value, dvec a, dvec b)  # adds where a < b, which NaN never is
    dvec dchoose(uint32_t mask, dvec if_set, dvec otherwise)
    uint32_t dat_most(dvec a, dvec b)  # one bit per lane
    double dfirst(dvec)
    double dleast(dvec)
    double dmost(dvec)
    double dsum(dvec)  # adds the upper half to the lower until one lane is left

    ctypedef struct ivec:
        pass
    ivec iload(const int32_t*)
    void istore(int32_t*, ivec)
    ivec isplat(int32_t)
    ivec isub(ivec, ivec)
    ivec iadd(ivec, ivec)
    ivec imin(ivec, ivec)
    ivec ixor(ivec, ivec)
    int32_t isum(ivec)
    ivec imax(ivec, ivec)
    ivec iand(ivec, ivec)
    void own_tile(ivec* sums, const int32_t* panel, const int32_t** queries, Py_ssize_t words)
    ivec badd(ivec, ivec)  # of bytes, modulo 256
    ivec hsub(ivec, ivec)  # of 16-bit halves, modulo 2**16
    ivec imul(ivec, ivec)  # modulo 2**32
    ivec add_squares(ivec total, ivec a)  # adds the squares of each word's two signed halves, modulo 2**32
    ivec iparity(ivec, ivec, ivec)  # the bits that are set in one or all three
    ivec imajority(ivec, ivec, ivec)  # the bits that are set in at least two
    ivec izip_low(ivec a, ivec b)  # a0 b0 a1 b1 ..., from the lower halves of the whole vectors
    ivec izip_high(ivec a, ivec b)
    void store_set_lanes(int32_t* out, uint32_t mask, int32_t first)  # first + each set lane; writes LANES words

    # Single precision, in LANES lanes. For screens only: smul_add and ssum round differently on each instruction set.
    ctypedef struct svec:
        pass
    svec sload(const float*)
    void sstore(float*, svec)
    svec ssplat(float)
    svec sadd(svec, svec)
    svec ssub(svec, svec)
    svec smul(svec, svec)
    svec smul_add(svec total, svec a, svec b)  # rounds once or twice
    svec smin(svec, svec)
    svec smax(svec, svec)
    svec sfrom_ints(ivec)
    ivec iround(svec)  # to the nearest, and ties to even; the values must fit
    uint32_t sat_most(svec a, svec b)  # one bit per lane
    float ssum(svec)

    ivec ishift(ivec, ivec bits)  # right, keeping the sign
    uint32_t iabove(ivec a, ivec b)  # one bit per lane
    ivec icount_above(ivec count, ivec a, ivec b)  # adds 1 where a > b
    ivec dot4(ivec total, ivec row, ivec query)  # adds each word's four products: row bytes by signed bytes
    # With SHORT_SUMS only. Otherwise they are dot4, and no change.
    ivec dot2(ivec total, ivec row, ivec query)  # the same for the two products in each half, modulo 2**16
    ivec add_halves(ivec)  # each word's two signed halves
    ivec bmin(ivec, ivec)  # of unsigned bytes
    ivec bmax(ivec, ivec)

"""Which instruction sets the processor and the operating system both support."""
from libc.stdint cimport uint32_t


cdef extern from "simd/cpu.h":
    void cpu_id(int leaf, int part, uint32_t* registers)
    uint32_t saved_registers()
    bint arm_dot_product()

cdef enum:
    EAX, EBX, ECX


cdef bint reports(int leaf, int part, int register, tuple bits):
    cdef uint32_t[4] registers
    cpu_id(leaf, part, registers)
    cdef object word = registers[register]
    return all([word >> bit & 1 for bit in bits])


def supported():
    """The names of the usable instruction sets, slowest first."""
    cdef uint32_t[4] highest
    names = ["portable", "neon"] if arm_dot_product() else ["portable"]
    cpu_id(0, 0, highest)
    # FMA, POPCNT, OSXSAVE, AVX and F16C, with the 256-bit registers saved on a task switch.
    if highest[EAX] < 7 or not reports(1, 0, ECX, (12, 23, 27, 28, 29)) or saved_registers() & 0x6 != 0x6:
        return names
    if reports(7, 0, EBX, (3, 5, 8)):  # BMI1, AVX2 and BMI2
        names.append("avx2")
        if reports(7, 1, EAX, (4,)):
            names.append("avxvnni")
        # F, DQ, BW and VL; VNNI; the mask and 512-bit registers saved.
        if reports(7, 0, EBX, (16, 17, 30, 31)) and reports(7, 0, ECX, (11,)):
            if saved_registers() & 0xe0 == 0xe0:
                names.append("avx512")
    return names

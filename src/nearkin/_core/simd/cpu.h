/* The instructions and system calls that say what a processor supports. Zeros where they do not apply. */
#include <stdint.h>
#if defined(_M_X64) && !defined(__x86_64__) /* Clang and MinGW define both */
#include <intrin.h>
static void cpu_id(int leaf, int part, uint32_t *r) { __cpuidex((int *)r, leaf, part); }
static uint32_t saved_registers(void) { return (uint32_t)_xgetbv(0); }
#elif defined(__x86_64__)
#include <cpuid.h>
static void cpu_id(int leaf, int part, uint32_t *r) { __cpuid_count(leaf, part, r[0], r[1], r[2], r[3]); }
static uint32_t saved_registers(void) { uint32_t a, d; __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); return a; }
#else
static void cpu_id(int leaf, int part, uint32_t *r) { r[0] = r[1] = r[2] = r[3] = 0; }
static uint32_t saved_registers(void) { return 0; }
#endif

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
static int arm_dot_product(void) { return (getauxval(AT_HWCAP) >> 20) & 1; /* HWCAP_ASIMDDP */ }
#elif defined(__aarch64__) && defined(__APPLE__)
static int arm_dot_product(void) { return 1; /* every Apple silicon Mac */ }
#elif defined(_M_ARM64)
#include <windows.h>
static int arm_dot_product(void) { return IsProcessorFeaturePresent(43); /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */ }
#else
static int arm_dot_product(void) { return 0; }
#endif

#include "backend/cpu/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

bool cpu_level_available(enum cpu_level level)
{
#if defined(__x86_64__)
    if (level == CPU_LEVEL_AVX)
        return __builtin_cpu_supports("avx");
    if (level == CPU_LEVEL_AVX2) {
        unsigned eax, ebx, ecx, edx;
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    }
    if (level == CPU_LEVEL_AVX512)
        return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (level == CPU_LEVEL_NEON)
        return true;
    if (level == CPU_LEVEL_NEON_DOT)
        return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
    return level == CPU_LEVEL_BEST || level == CPU_LEVEL_PLAIN;
}

static enum cpu_level resolve(enum cpu_level level)
{
    if (level != CPU_LEVEL_BEST)
        return level;
    level = CPU_LEVEL_COUNT - 1;
    while (!cpu_level_available(level))
        level--;
    return level;
}

const char *cpu_level_name(enum cpu_level level)
{
    static const char *const names[CPU_LEVEL_COUNT] = {
        [CPU_LEVEL_PLAIN] = "plain", [CPU_LEVEL_AVX] = "avx",
        [CPU_LEVEL_AVX2] = "avx2",   [CPU_LEVEL_AVX512] = "avx512",
        [CPU_LEVEL_NEON] = "neon",   [CPU_LEVEL_NEON_DOT] = "neon-dotprod",
    };
    return names[resolve(level)];
}

struct kernels kernels_for(enum cpu_level level)
{
    level = resolve(level);
    struct kernels kernels = {0};
    kernels_use_plain(&kernels);
    if (level == CPU_LEVEL_PLAIN)
        return kernels;
#if defined(__x86_64__)
    if (level == CPU_LEVEL_AVX) {
        kernels_use_avx(&kernels);
        return kernels;
    }
    kernels_use_avx2(&kernels);
    kernels_use_avx2_integers(&kernels);
    if (level == CPU_LEVEL_AVX512) {
        kernels_use_avx512(&kernels);
        kernels_use_avx512_integers(&kernels);
    }
#elif defined(__aarch64__)
    kernels_use_neon(&kernels);
    if (level == CPU_LEVEL_NEON_DOT)
        kernels_use_neon_dot(&kernels);
#endif
    return kernels;
}

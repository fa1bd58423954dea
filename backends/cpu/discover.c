#include "backends/cpu/discover.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "common/machine.h"

static const Isa best_first[] = {ISA_AVX512, ISA_AVX2, ISA_NEON, ISA_GENERIC};

static bool machine_has(Isa isa)
{
#if defined(__x86_64__)
    /* Every processor with these has F16C too, which older compilers cannot ask about. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_AVX2)
        return avx2;
    if (isa == ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    if (isa == ISA_NEON)
        return true;
#endif
    return isa == ISA_GENERIC;
}

/* Older compilers cannot ask about these. VNNI comes in one form for each width of vector. */
static uint32_t machine_instructions(Isa isa)
{
#if defined(__x86_64__)
    enum { FEATURES_LEAF = 7, AVX512_VNNI_IN_ECX = 1 << 11, AVX_VNNI_IN_EAX = 1 << 4, BF16_IN_EAX = 1 << 5 };
    unsigned eax = 0, ecx = 0, unused[3];
    __get_cpuid_count(FEATURES_LEAF, 0, &unused[0], &unused[1], &ecx, &unused[2]);
    __get_cpuid_count(FEATURES_LEAF, 1, &eax, &unused[0], &unused[1], &unused[2]);
    bool has_vnni = isa == ISA_AVX512 ? ecx & AVX512_VNNI_IN_ECX : isa == ISA_AVX2 && eax & AVX_VNNI_IN_EAX;
    bool has_bf16 = isa == ISA_AVX512 && eax & BF16_IN_EAX;
    return (uint32_t)has_vnni << INSTRUCTION_DOT_BYTES | (uint32_t)has_bf16 << INSTRUCTION_DOT_BF16;
#else
    (void)isa;
    return 0;
#endif
}

static Isa best_isa(void)
{
    for (int i = 0; i < COUNT_OF(best_first); i++)
        if (machine_has(best_first[i]))
            return best_first[i];
    return ISA_GENERIC;
}

static Status parse_isa(const char *name, Isa *out_isa)
{
    *out_isa = best_isa();
    if (!name || strcasecmp(name, "auto") == 0)
        return OK;
    for (int i = 0; i < COUNT_OF(best_first); i++) {
        *out_isa = best_first[i];
        if (strcasecmp(name, isa_name(*out_isa)) == 0)
            return OK;
    }
    return status_error(STATUS_INVALID_ARGUMENT,
                        "no instruction set \"%s\" (there are auto, avx512, avx2, neon and generic)", name);
}

static cpu_set_t allowed_cores(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return cores;
    /* The machine has more cores than a set can hold. */
    for (int core = 0; core < CPU_SETSIZE; core++)
        CPU_SET(core, &cores);
    return cores;
}

static int cap_by_quota(int cores, double quota)
{
    return quota > 0 && quota < cores ? (int)ceil(quota) : cores;
}

int cpu_usable_cores(void)
{
    cpu_set_t cores = allowed_cores();
    return cap_by_quota(CPU_COUNT(&cores), machine_limits().core_quota);
}

/* Where the C library does not know a cache's size, the typical one stays. */
static Target measure_target(Isa isa, int threads)
{
    Target target = target_for_isa(isa);
    long l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE), l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    target.threads = threads;
    target.instructions |= machine_instructions(isa);
    if (l1_bytes > 0)
        target.l1_bytes = (int32_t)l1_bytes;
    if (l2_bytes > 0)
        target.l2_bytes = (int32_t)l2_bytes;
    return target;
}

Status cpu_parse_target(const char *variant, Target *out_target)
{
    Isa isa;
    TRY(parse_isa(variant, &isa));
    *out_target = machine_has(isa) ? measure_target(isa, cpu_usable_cores()) : target_for_isa(isa);
    return OK;
}

static Status choose_cores(const DeviceSpec *spec, DeviceInfo *info)
{
    cpu_set_t allowed = allowed_cores(), wanted;
    CPU_ZERO(&wanted);
    for (int i = 0; i < spec->core_count; i++) {
        int core = spec->cores[i];
        if (core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed))
            return status_error(STATUS_FAILED_PRECONDITION,
                                "core %d is not among the %d that the daemon may use; change `cores`", core,
                                CPU_COUNT(&allowed));
        CPU_SET(core, &wanted);
    }
    const cpu_set_t *chosen = spec->core_count ? &wanted : &allowed;
    for (int core = 0; core < CPU_SETSIZE && info->unit_count < MAX_UNITS; core++)
        if (CPU_ISSET(core, chosen))
            info->units[info->unit_count++] = core;
    return OK;
}

/* Left to itself, a device leaves a quarter for the daemon's copy of the models, requests and compilers. */
static int64_t choose_memory(int64_t wanted, int64_t present)
{
    if (wanted == 0)
        return present - present / 4;
    return wanted < present ? wanted : present;
}

Status cpu_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos)
{
    DeviceInfo info = {.preallocate = spec->preallocate};
    Isa isa;
    TRY(parse_isa(spec->isa, &isa));
    if (!machine_has(isa))
        return status_error(STATUS_FAILED_PRECONDITION, "this processor lacks %s; set `isa` to %s or auto",
                            isa_name(isa), isa_name(best_isa()));
    TRY(choose_cores(spec, &info));

    MachineLimits limits = machine_limits();
    cpu_set_t allowed = allowed_cores();
    bool rationed = limits.core_quota > 0 && limits.core_quota < CPU_COUNT(&allowed);
    int threads = cap_by_quota(info.unit_count, limits.core_quota);
    info.target = measure_target(isa, threads);
    info.exclusive = !spec->shares_cores && !rationed;
    info.memory = choose_memory(spec->memory, limits.memory);
    snprintf(info.description, sizeof info.description, "%d thread%s, %s", threads, threads == 1 ? "" : "s",
             isa_name(isa));
    LIST_PUSH(arena, *out_infos, info);
    return OK;
}

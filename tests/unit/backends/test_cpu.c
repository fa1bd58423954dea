/* Discovery, the toolchain and the loader. */
#include <stdlib.h>

#include "backends/cpu/discover.h"
#include "backends/cpu/library.h"
#include "backends/cpu/toolchain.h"
#include "common/file.h"
#include "tests/unit/backends/plans.h"

static Status compile(Isa isa, const char *body, Bytes *out_binary)
{
    const PlanKernel *kernel = &(PlanKernel){.source = kernel_source(body), .label = "sample"};
    Target target = target_for_isa(isa);
    return toolchain_compile(scratch_arena(), &target,
                             &(KernelBatch){&kernel, 1, kernel_batch_keep, out_binary});
}

static Status identify(Isa isa, Hash *out_identity)
{
    Target target = target_for_isa(isa);
    return toolchain_identify(&target, out_identity);
}

/* Returns the earlier value. */
static const char *set_variable(const char *name, const char *value)
{
    const char *earlier = getenv(name) ? arena_format(scratch_arena(), "%s", getenv(name)) : NULL;
    assert_int_equal(value ? setenv(name, value, 1) : unsetenv(name), 0);
    return earlier;
}

TEST(a_device_gets_what_it_asks_for)
{
    DeviceInfo all, one;
    assert_ok(discover_first(&(DeviceSpec){.backend = "cpu"}, &all));
    assert_in_range(all.target.threads, 1, all.unit_count);
    int core = all.units[all.unit_count - 1];
    DeviceSpec spec = {"cpu:1", "cpu", 1 << 20, "generic", &core, 1, .shares_cores = true};
    assert_ok(discover_first(&spec, &one));
    assert_int_equal(one.units[0], core);
    assert_int_equal(one.target.threads, 1);
    assert_int_equal(one.target.isa, ISA_GENERIC);
    assert_int_equal(one.memory, 1 << 20);
    assert_false(one.exclusive);
}

TEST(what_the_machine_lacks_is_a_reason)
{
    DeviceInfo info;
    assert_ok(discover_first(&(DeviceSpec){.backend = "cpu"}, &info));
    DeviceSpec foreign = {.backend = "cpu", .isa = info.target.isa == ISA_NEON ? "avx2" : "neon"};
    assert_fails(discover_first(&foreign, &info), STATUS_FAILED_PRECONDITION, "this processor lacks");
    DeviceSpec absent = {.backend = "cpu", .cores = (int[]){MAX_UNITS}, .core_count = 1};
    assert_fails(discover_first(&absent, &info), STATUS_FAILED_PRECONDITION, "core 1024");
}

TEST(a_target_needs_no_device)
{
    const Backend *backend;
    Target target;
    assert_ok(backend_parse_target("CPU:neon", &backend, &target));
    assert_int_equal(target.isa, ISA_NEON);
    assert_fails(backend_parse_target("cpu:sse", &backend, &target), STATUS_INVALID_ARGUMENT, "avx2");
    assert_fails(backend_parse_target("abacus", &backend, &target), STATUS_NOT_FOUND, "this version has cpu");
}

TEST(the_identity_follows_the_version_and_the_flags)
{
    Hash first, again, wider, newer;
    const char *earlier = set_variable("CC", scratch_write("cc", "#!/bin/sh\necho 1.0"));
    assert_ok(identify(ISA_AVX2, &first));
    assert_ok(identify(ISA_AVX2, &again));
    assert_ok(identify(ISA_AVX512, &wider));
    scratch_write("cc", "#!/bin/sh\necho 1.1");
    assert_ok(identify(ISA_AVX2, &newer));
    set_variable("CC", earlier);
    assert_true(hash_equal(first, again));
    assert_false(hash_equal(first, wider) || hash_equal(first, newer));
}

TEST(a_missing_or_broken_compiler_says_what_to_install)
{
    Hash identity;
    Bytes binary;
    const char *compiler = set_variable("CC", scratch_path("absent"));
    assert_fails(identify(ISA_GENERIC, &identity), STATUS_FAILED_PRECONDITION, "which CC names: install gcc");
    set_variable("CC", scratch_write("broken", "#!/bin/sh\necho no linker >&2; exit 1"));
    assert_fails(compile(ISA_GENERIC, "", &binary), STATUS_FAILED_PRECONDITION, "no linker");
    set_variable("CC", scratch_write("silent", "#!/bin/sh\n"));
    assert_fails(compile(ISA_GENERIC, "", &binary), STATUS_FAILED_PRECONDITION, "wrote no library");
    set_variable("CC", NULL);
    const char *search = set_variable("PATH", scratch_path("empty"));
    assert_fails(identify(ISA_GENERIC, &identity), STATUS_FAILED_PRECONDITION, "install gcc");
    set_variable("PATH", search);
    set_variable("CC", compiler);
}

TEST(bad_source_is_our_fault)
{
    Bytes binary;
    assert_fails(compile(ISA_GENERIC, "nonsense;", &binary), STATUS_INTERNAL,
                 "failed on the kernel for sample");
}

/* Each is loaded through the same file number. */
TEST(libraries_are_told_apart)
{
    Bytes binaries[2] = {0};
    KernelLibrary libraries[9];
    assert_ok(compile(ISA_GENERIC, "y[i] = 0;", &binaries[0]));
    assert_ok(compile(ISA_GENERIC, "y[i] = 1;", &binaries[1]));
    for (int i = 0; i < COUNT_OF(libraries); i++)
        assert_ok(library_open(binaries[i % 2], &libraries[i]));
    for (int i = 0; i < COUNT_OF(libraries); i++) {
        float result = -1;
        libraries[i].function((void *[]){&result}, NULL, 0, 1, NULL, NULL);
        assert_true(result == (float)(i % 2));
        library_close(&libraries[i]);
    }
    assert_fails(library_open((Bytes){"junk", 4}, libraries), STATUS_INTERNAL, "cannot load");
}

enum { MANY = 24 };

/* All have a helper of the same name, which gives the kernel's number. The `broken` one does not compile. */
static Status compile_many(int broken, Bytes *out_binaries)
{
    Arena *arena = scratch_arena();
    const PlanKernel *kernels[MANY];
    for (int i = 0; i < MANY; i++) {
        PlanKernel *kernel = NEW(arena, PlanKernel);
        kernel->label = arena_format(arena, "number %d", i);
        kernel->source =
            arena_format(arena, "static __attribute__((noinline)) float helper(void) { return %d; }\n%s",
                         100 + i, kernel_source(i == broken ? "y[i] = nonsense;" : "y[i] = helper();"));
        kernels[i] = kernel;
    }
    Target target = target_for_isa(ISA_GENERIC);
    return toolchain_compile(arena, &target, &(KernelBatch){kernels, MANY, kernel_batch_keep, out_binaries});
}

TEST(kernels_share_a_compiler_run_but_not_a_binary)
{
    Bytes binaries[MANY] = {0}, runs;
    const char *log = scratch_write("runs", "");
    const char *script = arena_format(
        scratch_arena(), "#!/bin/sh\ncase \"$*\" in *'-x c'*) echo >>%s;; esac\nexec cc \"$@\"", log);
    const char *earlier = set_variable("CC", scratch_write("counting", script));
    assert_ok(compile_many(-1, binaries));
    set_variable("CC", earlier);
    assert_ok(file_read(scratch_arena(), log, SIZE_MAX, &runs));
    assert_in_range(runs.size, 1, 2 * cpu_usable_cores() < MANY ? MANY - 1 : MANY);
    for (int i = 0; i < MANY; i++) {
        KernelLibrary library;
        float result = -1;
        assert_ok(library_open(binaries[i], &library));
        library.function((void *[]){&result}, NULL, 0, 1, NULL, NULL);
        assert_true(result == (float)(100 + i));
        library_close(&library);
        assert_true(binaries[i].size < 2 * binaries[MANY - 1].size);
    }
}

TEST(one_bad_kernel_among_many_is_named)
{
    Bytes binaries[MANY] = {0};
    assert_fails(compile_many(1, binaries), STATUS_INTERNAL, "failed on the kernel for number 1:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_device_gets_what_it_asks_for),
        SCRATCH_TEST(what_the_machine_lacks_is_a_reason),
        SCRATCH_TEST(a_target_needs_no_device),
        SCRATCH_TEST(the_identity_follows_the_version_and_the_flags),
        SCRATCH_TEST(a_missing_or_broken_compiler_says_what_to_install),
        SCRATCH_TEST(bad_source_is_our_fault),
        SCRATCH_TEST(libraries_are_told_apart),
        SCRATCH_TEST(kernels_share_a_compiler_run_but_not_a_binary),
        SCRATCH_TEST(one_bad_kernel_among_many_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Targets, and kernels built by the real NVRTC. No driver is needed. */
#include <elf.h>

#include "tests/unit/backends/plans.h"

#define KERNEL(body) "extern \"C\" __global__ void " GPU_KERNEL_SYMBOL "(float *y) {\n" body "\n}\n"

static const Backend *cuda;

static Target target_named(const char *name)
{
    Target target;
    assert_ok(backend_parse_target(name, &cuda, &target));
    return target;
}

static Hash identity_or_skip(const Target *target)
{
    Hash identity;
    Status missing = cuda->identify_toolchain(target, &identity);
    if (missing) {
        print_message("%s\n", status_message(missing));
        status_free(missing);
        skip();
    }
    return identity;
}

static void keep(void *binaries, int index, Bytes binary)
{
    assert_null(((Bytes *)binaries)[index].data);
    ((Bytes *)binaries)[index] = binary;
}

static Status compile_one(const char *name, PlanKernel kernel, Bytes *out_binary)
{
    Target target = target_named(name);
    identity_or_skip(&target);
    kernel.label = "y";
    *out_binary = (Bytes){0};
    return cuda->compile(scratch_arena(), &target,
                         &(KernelBatch){(const PlanKernel *[]){&kernel}, 1, keep, out_binary});
}

TEST(targets_are_named_by_architecture)
{
    Target target = target_named("cuda:SM_120");
    assert_int_equal(target.kind, TARGET_CUDA);
    assert_int_equal(target.gpu.architecture, 120);
    assert_false(target.gpu.features & GPU_HAS_GEMM);
    assert_int_equal(target_named("cuda").gpu.architecture, 80);
    static const char *const wrong[] = {"cuda:",       "cuda:90",     "cuda:sm_",          "cuda:sm_35",
                                        "cuda:sm_90a", "cuda:sm_-90", "cuda:sm_4294967386"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(backend_parse_target(wrong[i], &cuda, &target), STATUS_INVALID_ARGUMENT, "cuda:sm_90");
}

TEST(the_identity_follows_the_architecture_and_not_the_card)
{
    Target first = target_named("cuda:sm_80"), other = target_named("cuda:sm_90"), smaller = first;
    smaller.gpu.units = 2;
    assert_false(hash_equal(identity_or_skip(&first), identity_or_skip(&other)));
    assert_true(hash_equal(identity_or_skip(&first), identity_or_skip(&smaller)));
}

TEST(each_kernel_of_a_batch_gets_its_own_cubin)
{
    enum { COUNT = 5 };
    Target target = target_named("cuda:sm_75");
    identity_or_skip(&target);
    const PlanKernel *kernels[COUNT];
    Bytes binaries[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        PlanKernel *kernel = NEW(scratch_arena(), PlanKernel);
        kernel->source =
            arena_format(scratch_arena(), "__device__ float mark_%d;\n" KERNEL("*y = mark_%d;"), i, i);
        kernels[i] = kernel;
    }
    assert_ok(cuda->compile(scratch_arena(), &target, &(KernelBatch){kernels, COUNT, keep, binaries}));
    for (int i = 0; i < COUNT; i++) {
        const char *mark = arena_format(scratch_arena(), "mark_%d", i);
        assert_memory_equal(binaries[i].data, ELFMAG, SELFMAG);
        assert_non_null(memmem(binaries[i].data, binaries[i].size, mark, strlen(mark)));
    }
}

TEST(an_unknown_card_gets_ptx_with_our_arithmetic)
{
    Bytes ptx;
    assert_ok(compile_one("cuda:sm_999", (PlanKernel){.source = KERNEL("y[0] = sqrtf(y[1]) / y[2];")}, &ptx));
    assert_int_equal(strlen(ptx.data) + 1, ptx.size);
    assert_non_null(strstr(ptx.data, "div.rn.ftz.f32"));
    assert_non_null(strstr(ptx.data, "sqrt.rn.ftz.f32"));
}

TEST(an_error_is_the_authors_only_in_a_hand_written_kernel)
{
    static const struct {
        const char *source, *complaint;
    } cases[] = {
        {KERNEL("int unused;\n#line 7 \"ops.op\"\n*y = absent;"), "ops.op:7: error: identifier \"absent\""},
        {KERNEL("#include <absent.h>"), "absent.h"},
        {KERNEL("__shared__ float s[1 << 20]; s[(int)*y] = 1; __syncthreads(); *y = s[5];"), "shared data"},
    };
    Bytes binary;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(compile_one("cuda:sm_80",
                                 (PlanKernel){.source = cases[i].source, .is_hand_written = true}, &binary),
                     STATUS_INVALID_ARGUMENT, cases[i].complaint);
    assert_fails(compile_one("cuda:sm_80", (PlanKernel){.source = cases[0].source}, &binary), STATUS_INTERNAL,
                 "absent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(targets_are_named_by_architecture),
        SCRATCH_TEST(the_identity_follows_the_architecture_and_not_the_card),
        SCRATCH_TEST(each_kernel_of_a_batch_gets_its_own_cubin),
        SCRATCH_TEST(an_unknown_card_gets_ptx_with_our_arithmetic),
        SCRATCH_TEST(an_error_is_the_authors_only_in_a_hand_written_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The back end here "compiles" a source to a copy of itself, and fails on the source "bad". */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "daemon/cache/entry.h"
#include "tests/unit/common/scratch.h"

static Status identify(const Target *target, Hash *out_identity)
{
    *out_identity = hash_bytes(&target->isa, sizeof target->isa);
    return OK;
}

static Status copy_sources(Arena *arena, const Target *target, const KernelBatch *batch)
{
    (void)arena, (void)target;
    for (int i = 0; i < batch->count; i++) {
        const char *source = batch->kernels[i]->source;
        if (strcmp(source, "bad") == 0)
            return status_error(STATUS_INTERNAL, "bad source");
        usleep(1000); /* gives other builders a chance to meet the lock */
        batch->built(batch->context, i, (Bytes){source, strlen(source) + 1});
    }
    return OK;
}

static const Backend copier = {.identify_toolchain = identify, .compile = copy_sources};

typedef struct {
    KernelCache cache;
    Target target;
    const char *sources; /* separated by spaces */
    CacheCounts counts;
    Status status;
} Request;

static void *build(void *argument)
{
    Request *request = argument;
    Arena arena = {0};
    Plan plan = {0};
    for (char *rest = arena_format(&arena, "%s", request->sources); rest;) {
        const char *source = strsep(&rest, " ");
        LIST_PUSH(&arena, plan.kernels, (PlanKernel){.source = source, .label = source});
    }
    Executable made;
    request->status = kernel_cache_build(&arena, &request->cache, &copier, &request->target, &plan, &made,
                                         &request->counts);
    for (int i = 0; i < plan.kernels.count && !request->status; i++)
        if (strcmp(made.binaries[i].data, plan.kernels.items[i].source) != 0)
            request->status = status_error(STATUS_INTERNAL, "kernel %d has another's binary", i);
    arena_free(&arena);
    return NULL;
}

static KernelCache new_cache(void)
{
    return kernel_cache_in(scratch_arena(), scratch_path("state"), 1 << 20);
}

static void assert_builds(KernelCache cache, const char *sources, int compiled, int hits)
{
    Request request = {.cache = cache, .sources = sources};
    build(&request);
    assert_ok(request.status);
    assert_int_equal(request.counts.kernels_compiled, compiled);
    assert_int_equal(request.counts.cache_hits, hits);
}

static CacheEntries list(KernelCache cache)
{
    CacheEntries entries;
    assert_ok(kernel_cache_list(scratch_arena(), &cache, &entries));
    return entries;
}

static const char *path_of(KernelCache cache, const char *label)
{
    CacheEntries entries = list(cache);
    FOR_EACH (entry, entries)
        if (strcmp(entry->label, label) == 0)
            return entry_path(scratch_arena(), &cache, entry->key);
    fail_msg("no entry for %s", label);
    return "";
}

static void set_used_at(const char *path, time_t seconds)
{
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0), 0);
}

TEST(each_kernel_is_built_once_for_each_toolchain)
{
    KernelCache cache = new_cache();
    assert_builds(cache, "a b a", 2, 0);
    assert_builds(cache, "b c a", 1, 2);
    Request other = {.cache = cache, .target.isa = ISA_AVX2, .sources = "a"};
    build(&other);
    assert_int_equal(other.counts.kernels_compiled, 1);
}

TEST(any_damage_is_repaired)
{
    KernelCache cache = new_cache();
    assert_builds(cache, "a b", 2, 0);
    const char *path = path_of(cache, "a");
    Bytes whole;
    assert_ok(file_read(scratch_arena(), path, 1000, &whole));
    for (size_t at = 0; at < whole.size; at += 19) {
        char *changed = arena_copy(scratch_arena(), whole.data, whole.size);
        changed[at] ^= 1;
        assert_ok(file_publish(path, at % 2 ? (Bytes){changed, whole.size} : (Bytes){whole.data, at}));
        assert_builds(cache, "a", 1, 0);
    }
    assert_int_equal(rename(path_of(cache, "b"), path), 0);
    assert_builds(cache, "a", 1, 0);
    assert_builds(cache, "a", 0, 1);
}

TEST(the_least_recently_used_go_first)
{
    KernelCache cache = new_cache();
    assert_builds(cache, "a b", 2, 0);
    set_used_at(path_of(cache, "a"), 1000);
    set_used_at(path_of(cache, "b"), 2000);
    cache.max_size = 2 * list(cache).items[0].bytes;
    assert_builds(cache, "a c", 1, 1);
    assert_int_equal(list(cache).count, 2);
    assert_builds(cache, "a c", 0, 2);
    cache.max_size = 1;
    assert_builds(cache, "d", 1, 0);
    assert_int_equal(list(cache).count, 0);
}

TEST(a_folder_that_cannot_be_written_costs_only_time)
{
    scratch_write("state", "a file where the folder should be");
    assert_builds(new_cache(), "a b", 2, 0);
    assert_builds(new_cache(), "a b", 2, 0);
}

TEST(a_failure_keeps_what_was_built)
{
    Request request = {.cache = new_cache(), .sources = "a bad"};
    build(&request);
    assert_fails(request.status, STATUS_INTERNAL, "bad source");
    assert_builds(request.cache, "a", 0, 1);
}

TEST(builders_at_the_same_time_share_the_work)
{
    const char *orders[] = {"a b c d e f", "f e d c b a", "c a f", "d e b"};
    Request requests[COUNT_OF(orders)];
    pthread_t threads[COUNT_OF(orders)];
    for (int i = 0; i < COUNT_OF(orders); i++) {
        requests[i] = (Request){.cache = new_cache(), .sources = orders[i]};
        assert_int_equal(pthread_create(&threads[i], NULL, build, &requests[i]), 0);
    }
    int64_t compiled = 0;
    for (int i = 0; i < COUNT_OF(orders); i++) {
        pthread_join(threads[i], NULL);
        assert_ok(requests[i].status);
        compiled += requests[i].counts.kernels_compiled;
    }
    assert_int_equal(compiled, 6);
}

TEST(clearing_removes_only_our_own_files)
{
    KernelCache cache = new_cache();
    assert_int_equal(list(cache).count, 0);
    assert_builds(cache, "a b", 2, 0);
    int64_t each = list(cache).items[0].bytes, count, bytes;
    const char *notes = scratch_write("state/kernels/notes.txt", "");
    const char *abandoned = scratch_write("state/kernels/" FILE_DRAFT_PREFIX "1", "");
    set_used_at(abandoned, 1000);
    assert_ok(kernel_cache_clear(&cache, &count, &bytes));
    assert_int_equal(count, 2);
    assert_int_equal(bytes, 2 * each);
    assert_int_equal(access(notes, F_OK), 0);
    assert_int_equal(access(abandoned, F_OK), -1);
    assert_builds(cache, "a", 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_kernel_is_built_once_for_each_toolchain),
        SCRATCH_TEST(any_damage_is_repaired),
        SCRATCH_TEST(the_least_recently_used_go_first),
        SCRATCH_TEST(a_folder_that_cannot_be_written_costs_only_time),
        SCRATCH_TEST(a_failure_keeps_what_was_built),
        SCRATCH_TEST(builders_at_the_same_time_share_the_work),
        SCRATCH_TEST(clearing_removes_only_our_own_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

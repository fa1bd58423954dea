#include <sys/stat.h>
#include <unistd.h>

#include "backends/worker/region.h"
#include "common/huge_pages.h"
#include "tests/unit/compiler/checks.h"

enum { MEBIBYTE = 1 << 20 };

static Region *take(RegionPool *pool, int64_t bytes)
{
    Region *region;
    assert_ok(region_take(pool, bytes, &region));
    assert_true((int64_t)region->memory.size >= bytes);
    return region;
}

static uint64_t use_once(RegionPool *pool, int64_t bytes)
{
    Region *region = take(pool, bytes);
    region_give_back(pool, region);
    return region->id;
}

TEST(places_are_aligned_and_saturate)
{
    int64_t end = 0;
    assert_int_equal(region_place(&end, 1), 0);
    assert_int_equal(region_place(&end, 0), 64);
    assert_int_equal(region_place(&end, -1), 64);
    region_place(&end, 1);
    assert_int_equal(end, INT64_MAX);
}

TEST(a_region_of_about_the_right_size_is_reused)
{
    RegionPool pool = {.limit = 1000 * MEBIBYTE};
    uint64_t small = use_once(&pool, 16), large = use_once(&pool, MEBIBYTE);
    assert_int_equal(use_once(&pool, 0), small);
    assert_int_equal(use_once(&pool, MEBIBYTE - 100000), large);
    uint64_t huge = use_once(&pool, 100 * MEBIBYTE);
    assert_int_equal(use_once(&pool, 100 * MEBIBYTE), huge);
    assert_int_equal(use_once(&pool, 16), small);
    assert_true(pool.idle_bytes < 2 * MEBIBYTE);
    region_pool_trim(&pool);
    assert_int_equal(pool.idle_bytes, 0);
}

TEST(the_limit_covers_all_regions)
{
    RegionPool pool = {.limit = 3 * MEBIBYTE};
    Region *first = take(&pool, 2 * MEBIBYTE), *second;
    assert_fails(region_take(&pool, 2 * MEBIBYTE, &second), STATUS_RESOURCE_EXHAUSTED, "fewer at once");
    assert_fails(region_take(&pool, INT64_MAX, &second), STATUS_RESOURCE_EXHAUSTED, "max_buffered");
    region_give_back(&pool, first);
    use_once(&pool, 3 * MEBIBYTE);
    assert_int_equal(pool.idle_bytes, 3 * MEBIBYTE);
    region_pool_trim(&pool);
}

TEST(a_freed_region_costs_its_other_holders_nothing)
{
    RegionPool pool = {.limit = MEBIBYTE};
    Region *region = take(&pool, MEBIBYTE);
    memset(region->memory.data, 1, MEBIBYTE);
    int held = dup(region->memory.file);
    region_give_back(&pool, region);
    region_pool_trim(&pool);
    struct stat about;
    assert_int_equal(fstat(held, &about), 0);
    assert_int_equal(about.st_blocks, 0);
    close(held);
}

TEST(a_region_in_huge_pages_is_still_shared)
{
    RegionPool pool = {.limit = 8 * MEBIBYTE};
    Region *region = take(&pool, 5 * MEBIBYTE);
    SharedMemory other;
    assert_ok(shared_memory_map(region->memory.file, true, &other));
    char *mine = memset(region->memory.data, 7, other.size);
    huge_pages_gather(&other);
    assert_int_equal((uintptr_t)other.data % HUGE_PAGE, 0);
    ((char *)other.data)[HUGE_PAGE] = 8;
    assert_int_equal(mine[0] + mine[HUGE_PAGE], 15);
    assert_memory_equal(other.data, mine, other.size);
    shared_memory_close(&other);
    region_give_back(&pool, region);
    region_pool_trim(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_are_aligned_and_saturate),
        cmocka_unit_test(a_region_of_about_the_right_size_is_reused),
        cmocka_unit_test(the_limit_covers_all_regions),
        cmocka_unit_test(a_freed_region_costs_its_other_holders_nothing),
        cmocka_unit_test(a_region_in_huge_pages_is_still_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

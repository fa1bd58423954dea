#include "common/machine.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"

enum { MAX_FILE = 1 << 20, KIBIBYTE = 1024 };

/* What each version of control groups calls things. */
typedef struct {
    const char *limit, *usage, *active_cache, *inactive_cache;
} MemoryFiles;

static const MemoryFiles version_1 = {"memory.limit_in_bytes", "memory.usage_in_bytes",
                                      "\ntotal_active_file ", "\ntotal_inactive_file "};
static const MemoryFiles version_2 = {"memory.max", "memory.current", "\nactive_file ", "\ninactive_file "};

/* A file that is absent is empty. */
static char *read_text(Arena *arena, const char *folder, const char *name)
{
    Bytes bytes = {"", 0};
    status_free(file_read(arena, arena_format(arena, "%s/%s", folder, name), MAX_FILE, &bytes));
    return arena_string(arena, bytes.data, bytes.size);
}

/* The number that follows `label`; 0 if there is none, as for "max". */
static int64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

static int64_t read_number(Arena *arena, const char *folder, const char *name)
{
    return number_after(read_text(arena, folder, name), "");
}

static void lower_to(int64_t *value, int64_t bound)
{
    if (bound < *value)
        *value = bound < 0 ? 0 : bound;
}

static void apply_memory(Arena *arena, const char *group, const MemoryFiles *files, MachineLimits *limits)
{
    int64_t limit = read_number(arena, group, files->limit);
    if (limit <= 0 || limit >= INT64_MAX / 2)
        return;
    const char *counts = read_text(arena, group, "memory.stat");
    int64_t caches = number_after(counts, files->active_cache) + number_after(counts, files->inactive_cache);
    lower_to(&limits->memory, limit);
    lower_to(&limits->memory_available, limit - read_number(arena, group, files->usage) + caches);
}

static void apply_quota(int64_t quota, int64_t period, MachineLimits *limits)
{
    if (quota <= 0 || period <= 0)
        return;
    double cores = (double)quota / (double)period;
    if (limits->core_quota == 0 || cores < limits->core_quota)
        limits->core_quota = cores;
}

static void apply_group(Arena *arena, const char *group, MachineLimits *limits)
{
    apply_memory(arena, group, &version_1, limits);
    apply_memory(arena, group, &version_2, limits);
    apply_quota(read_number(arena, group, "cpu.cfs_quota_us"), read_number(arena, group, "cpu.cfs_period_us"),
                limits);
    const char *quota = read_text(arena, group, "cpu.max");
    apply_quota(number_after(quota, ""), number_after(quota, " "), limits);
}

/* `line` is "NUMBER:CONTROLLERS:PATH". Every ancestor's limits hold too, and in a container only the topmost
 * folder may exist. */
static void apply_hierarchy(Arena *arena, const char *root, char *line, MachineLimits *limits)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
        return;
    for (char *end = line + strlen(line); end; end = strrchr(line, '/')) {
        *end = '\0';
        apply_group(arena, arena_format(arena, "%s/sys/fs/cgroup/%s%s", root, controllers, line), limits);
    }
}

static int64_t system_memory(const char *meminfo, const char *label)
{
    int64_t kibibytes = number_after(meminfo, label);
    return kibibytes ? kibibytes * KIBIBYTE : INT64_MAX;
}

MachineLimits machine_limits_under(const char *root)
{
    Arena arena = {0};
    const char *meminfo = read_text(&arena, root, "proc/meminfo");
    MachineLimits limits = {
        .memory = system_memory(meminfo, "MemTotal:"),
        .memory_available = system_memory(meminfo, "MemAvailable:"),
    };
    char *groups = read_text(&arena, root, "proc/self/cgroup");
    while (groups)
        apply_hierarchy(&arena, root, strsep(&groups, "\n"), &limits);
    arena_free(&arena);
    return limits;
}

MachineLimits machine_limits(void)
{
    return machine_limits_under("");
}

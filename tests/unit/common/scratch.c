#include "tests/unit/common/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/file.h"

static Arena arena;
static char *folder;

int scratch_create(void **state)
{
    (void)state;
    char pattern[] = "/tmp/computed-test-XXXXXX";
    folder = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    return folder ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

int scratch_remove(void **state)
{
    (void)state;
    int result = nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    arena_free(&arena);
    return result;
}

Arena *scratch_arena(void)
{
    return &arena;
}

const char *scratch_path(const char *name)
{
    return arena_format(&arena, "%s/%s", folder, name);
}

const char *scratch_write(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    assert_ok(file_make_folders(file_folder(&arena, path), 0700));
    assert_ok(file_publish(path, (Bytes){text, strlen(text)}));
    assert_int_equal(chmod(path, 0700), 0);
    return path;
}

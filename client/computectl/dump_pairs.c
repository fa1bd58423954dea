#include "client/computectl/dump_pairs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"

typedef struct {
    const char *path, *tensor, *node;
    uint64_t order;
} DumpFile;

typedef LIST(DumpFile) DumpFiles;

/* These two give the length of what is left of the name's first `length` bytes without that ending. */
static size_t without_ending(const char *name, size_t length, const char *ending)
{
    size_t size = strlen(ending);
    return length >= size && !strncasecmp(name + length - size, ending, size) ? length - size : length;
}

static size_t without_number(const char *name, size_t length, const char *label)
{
    size_t digits = length;
    while (digits > 0 && isdigit((unsigned char)name[digits - 1]))
        digits--;
    size_t rest = without_ending(name, digits, label);
    return digits < length && rest < digits ? rest : length;
}

/* Only a number after `_output_PORT` is an ORDER, so another tool's `layer_1` and `layer_2` stay apart. */
static DumpFile parse_name(Arena *arena, const char *name)
{
    size_t stem = without_ending(name, without_ending(name, strlen(name), ".npy"), ".txt");
    size_t tensor = without_number(name, stem, "_");
    if (without_number(name, tensor, "_output_") == tensor)
        tensor = stem;
    return (DumpFile){.tensor = arena_string(arena, name, tensor),
                      .node = arena_string(arena, name, without_number(name, tensor, "_output_")),
                      .order = tensor < stem ? strtoull(name + tensor + 1, NULL, 10) : 0};
}

static int compare_orders(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_tensor(const void *first, const void *second)
{
    const DumpFile *a = first, *b = second;
    int sign = strcmp(a->tensor, b->tensor);
    sign = sign ? sign : compare_orders(a->order, b->order);
    return sign ? sign : strcmp(a->path, b->path);
}

static int by_execution(const void *first, const void *second)
{
    const DumpPair *a = first, *b = second;
    int sign = compare_orders(a->order, b->order);
    sign = sign ? sign : strverscmp(a->tensor, b->tensor);
    return sign ? sign : a->iteration - b->iteration;
}

static Status list_files(Arena *arena, const char *folder, bool (*is_spared)(const char *), DumpFiles *files)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return status_from_errno(errno, "cannot read the folder %s", folder);
    const char *joint = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(listing));) {
        DumpFile file = parse_name(arena, entry->d_name);
        file.path = arena_format(arena, "%s%s%s", folder, joint, entry->d_name);
        /* The node /layer1/Conv has the file .layer1.Conv_output_0_7. */
        bool is_hidden = entry->d_name[0] == '.' && !strcmp(file.node, file.tensor);
        if (!is_hidden && !is_spared(entry->d_name) && !file_is_folder(file.path))
            LIST_PUSH(arena, *files, file);
    }
    closedir(listing);
    if (files->count)
        qsort(files->items, (size_t)files->count, sizeof *files->items, by_tensor);
    return OK;
}

/* Takes the first file by name off its list, and its partner if it has one. */
static DumpPair take_pair(DumpFiles files[SIDE_COUNT])
{
    DumpFiles truth = files[SIDE_TRUTH], test = files[SIDE_TEST];
    int sign = !truth.count ? 1 : !test.count ? -1 : strcmp(truth.items->tensor, test.items->tensor);
    const DumpFile *leader = sign <= 0 ? truth.items : test.items;
    DumpPair pair = {.tensor = leader->tensor, .node = leader->node, .order = leader->order};
    for (Side side = 0; side < SIDE_COUNT; side++) {
        if (side == SIDE_TRUTH ? sign <= 0 : sign >= 0) {
            pair.paths[side] = files[side].items++->path;
            files[side].count--;
        }
    }
    return pair;
}

Status dump_pairs_find(Arena *arena, const char *const folders[SIDE_COUNT],
                       bool (*is_spared)(const char *name), DumpPairs *out_pairs)
{
    DumpFiles files[SIDE_COUNT] = {0};
    for (Side side = 0; side < SIDE_COUNT; side++)
        TRY(list_files(arena, folders[side], is_spared, &files[side]));
    *out_pairs = (DumpPairs){0};
    for (DumpPair last = {0}; files[SIDE_TRUTH].count || files[SIDE_TEST].count;) {
        DumpPair pair = take_pair(files);
        pair.iteration = last.tensor && !strcmp(last.tensor, pair.tensor) ? last.iteration + 1 : 0;
        LIST_PUSH(arena, *out_pairs, pair);
        last = pair;
    }
    if (!out_pairs->count)
        return status_error(STATUS_NOT_FOUND,
                            "no files in %s or %s; name the folders that hold the dumped tensors",
                            folders[SIDE_TRUTH], folders[SIDE_TEST]);
    qsort(out_pairs->items, (size_t)out_pairs->count, sizeof *out_pairs->items, by_execution);
    return OK;
}

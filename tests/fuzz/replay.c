/* Runs a target on the files that are named, with no need of libFuzzer. One called accepted-NAME must be
 * accepted and one called refused-NAME refused, so that the seeds go on reaching what they were made to. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

static bool is_called(const char *path, const char *prefix)
{
    return strncmp(basename(path), prefix, strlen(prefix)) == 0;
}

static bool replay(const char *path)
{
    Arena arena = {0};
    Bytes text;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    fuzz_require(file_read_open(&arena, file, path, SIZE_MAX, &text));
    file_close(&file);
    printf("%s\n", path);
    fflush(stdout);
    Status refusal = fuzz_run((Bytes){arena_copy(&arena, text.data, text.size), text.size});
    bool is_right = !is_called(path, refusal ? "accepted-" : "refused-");
    if (!is_right)
        fprintf(stderr, "%s: %s\n", path, refusal ? status_message(refusal) : "it was accepted");
    status_free(refusal);
    arena_free(&arena);
    return is_right;
}

int main(int count, char **arguments)
{
    int wrong = 0;
    for (int i = 1; i < count; i++)
        wrong += !replay(arguments[i]);
    printf("%s: %d of %d cases passed\n", arguments[0], count - 1 - wrong, count - 1);
    return wrong || count < 2 ? EXIT_FAILURE : EXIT_SUCCESS;
}

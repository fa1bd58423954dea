/* Prints a program's manual page, or its completions for a shell. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "deploy/reference/reference.h"

static const struct {
    const char *name;
    void (*write)(const Program *program);
} FORMATS[] = {{"1", write_manual}, {"bash", write_bash}, {"zsh", write_zsh}, {"fish", write_fish}};

int main(int argc, char **argv)
{
    for (int i = 0; argc == 3 && i < COUNT_OF(FORMATS); i++) {
        if (strcmp(argv[2], FORMATS[i].name) != 0)
            continue;
        Arena arena = {0};
        Program program =
            strcmp(argv[1], "computed") ? describe_computectl(&arena) : describe_computed(&arena);
        FORMATS[i].write(&program);
        arena_free(&arena);
        return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    fputs("Usage: write computed|computectl 1|bash|zsh|fish\n", stderr);
    return EXIT_FAILURE;
}

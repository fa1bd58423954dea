#include "tests/mock_cuda/nvrtc/build.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mock_cuda/image.h"

/* The sanitizers' handlers are in the shim. What C only warns of and C++ refuses is an error. */
static char *const command[] = {
    "gcc",
    "-std=gnu11",
    "-O1",
    "-march=native",
    "-fPIC",
    "-shared",
    "-pipe",
    "-nostdinc",
    "-nostdlib",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-fsanitize=alignment,bounds",
    "-fno-sanitize-recover=all",
    "-fno-diagnostics-show-caret",
    "-Wfatal-errors",
    "-Werror=implicit-function-declaration",
    "-Werror=int-conversion",
    "-Werror=incompatible-pointer-types",
    "-Werror=discarded-qualifiers",
    "-Werror=pointer-sign",
    "-Werror=vla",
    "-Wl,-z,defs,-z,noseparate-code",
    "-s",
    "-o",
    "/proc/self/fd/3",
    "-x",
    "c",
    "-",
    "-lgcc",
    "-lm",
    "-lc",
    NULL,
};

/* Above the numbers that the compiler is given them under. */
static int make_file(void)
{
    int low = memfd_create("mock nvrtc", MFD_CLOEXEC);
    int file = fcntl(low, F_DUPFD_CLOEXEC, 4);
    close(low);
    return file;
}

Text read_and_close(int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    Text text = {.data = mock_allocate(size > 0 ? size + 1 : 1)};
    if (size > 0 && pread(file, text.data, size, 0) == size)
        text.size = size;
    close(file);
    return text;
}

static bool run_compiler(int source, int log, int library)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int files[] = {source, log, log, library};
    for (int i = 0; i < COUNT_OF(files); i++)
        posix_spawn_file_actions_adddup2(&actions, files[i], i);
    pid_t compiler;
    int error = posix_spawnp(&compiler, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        dprintf(log, "the mock NVRTC cannot run gcc: %s\n", strerror(error));
        return false;
    }
    int ending;
    return TEMP_FAILURE_RETRY(waitpid(compiler, &ending, 0)) == compiler && ending == 0;
}

static size_t shared_bytes(const char *library)
{
    const Elf64_Ehdr *header = (const void *)library;
    const Elf64_Shdr *sections = (const void *)(library + header->e_shoff);
    const char *names = library + sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < header->e_shnum; i++)
        if (strcmp(names + sections[i].sh_name, SHARED_SECTION) == 0)
            return sections[i].sh_size;
    return 0;
}

/* gcc's "file:line:column: error: ..." becomes NVRTC's "file(line): error: ...". */
static Text reword(Text printed)
{
    Text log = {0};
    FILE *out = open_memstream(&log.data, &log.size);
    for (char *rest = printed.data, *line; (line = strsep(&rest, "\n"));) {
        const char *error = strstr(line, " error: "), *colon = strchr(line, ':');
        long number = colon ? strtol(colon + 1, NULL, 10) : 0;
        if (error && number > 0)
            fprintf(out, "%.*s(%ld):%s\n", (int)(colon - line), line, number, error);
        else if (*line && !strstr(line, ": In function "))
            fprintf(out, "%s\n", line);
    }
    fclose(out);
    free(printed.data);
    return log;
}

bool build_library(const char *name, const char *source, Text *out_library, Text *out_log)
{
    int log = make_file(), library = make_file();
    FILE *translated = fdopen(make_file(), "w+");
    if (!translated)
        abort();
    translate(translated, name, source);
    rewind(translated);
    bool built = run_compiler(fileno(translated), log, library);
    fclose(translated);

    *out_library = read_and_close(library);
    if (built && shared_bytes(out_library->data) > MAX_SHARED_BYTES) {
        dprintf(log, "ptxas error   : Entry function uses too much shared data (%#zx bytes, %#x max)\n",
                shared_bytes(out_library->data), MAX_SHARED_BYTES);
        built = false;
    }
    if (!built)
        out_library->size = 0;
    *out_log = reword(read_and_close(log));
    return built;
}

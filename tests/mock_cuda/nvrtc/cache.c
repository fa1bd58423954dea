/* Every worker compiles the same self-test, so libraries are kept from one test to the next. */
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "tests/mock_cuda/nvrtc/build.h"

/* FNV-1a */
static unsigned long long hash(const char *text)
{
    unsigned long long sum = 0xcbf29ce484222325;
    for (; *text; text++)
        sum = (sum ^ (unsigned char)*text) * 0x100000001b3;
    return sum;
}

static void keep(const char *folder, const char *path, Text library)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s/draft-XXXXXX", folder);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    if (write(file, library.data, library.size) != (ssize_t)library.size || rename(draft, path) != 0)
        unlink(draft);
    close(file);
}

bool build_or_recall(const char *name, const char *source, Text *out_library, Text *out_log)
{
    const char *folder = getenv("MOCK_CUDA_CACHE");
    if (!folder)
        return build_library(name, source, out_library, out_log);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016llx", folder, hash(source));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        *out_library = read_and_close(file);
        *out_log = (Text){0};
        return true;
    }
    bool built = build_library(name, source, out_library, out_log);
    if (built)
        keep(folder, path, *out_library);
    return built;
}

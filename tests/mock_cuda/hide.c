/* For LD_AUDIT: makes the libraries that MOCK_CUDA_WITHOUT lists absent, by whatever path they are sought. */
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "tests/mock_cuda/mock.h"

EXPORT unsigned la_version(unsigned version)
{
    return version;
}

/* The list is like "libnvrtc. libcublasLt.". */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    const char *hidden = getenv("MOCK_CUDA_WITHOUT"), *file = basename(name);
    bool is_hidden = hidden && memmem(hidden, strlen(hidden), file, strcspn(file, ".") + 1);
    if (!is_hidden || (flag == LA_SER_ORIG && file == name))
        return (char *)name;
    /* Each path that it tries then leads nowhere, which gives the loader's usual message. */
    static char absent[256];
    snprintf(absent, sizeof absent, "/absent/%s", file);
    return absent;
}

/* Opens NVIDIA's libraries at run time, so that we build and start without them.
 *
 * Each library has a header here with one table of its functions and one of its constants, under NVIDIA's
 * names. Its enumerations are `unsigned`, and its handles have NVIDIA's tags, so the C compiler can check the
 * tables against the real headers: tests/integration/cuda_declarations.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/status.h"

/* The major versions of CUDA that we know, and the one whose headers the tables follow. */
enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };
#define CUDA_BUILT_AGAINST "13.0"

/* A version is one number, as the driver gives it: 12080 for 12.8. */
#define VERSION_OF(major, minor) ((major)*1000 + (minor)*10)
#define MAJOR_OF(version) ((version) / 1000)
#define MINOR_OF(version) ((version) % 1000 / 10)

typedef struct {
    const char *name;
    void *pointer; /* to the function pointer to fill in */
} LoaderSymbol;

/* What a row of a table becomes. LOADER_SYMBOL fills in a member of `*library`. */
#define LOADER_CONSTANT(name, value) name = (value),
#define LOADER_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__);
#define LOADER_SYMBOL(Result, name, ...) {#name, &library->name},

/* Looks where the system's loader does. For a part of the toolkit, it then looks under $CUDA_HOME and
 * $CUDA_PATH, or if neither is set, /usr/local/cuda. The library stays open for the life of the process. */
MUST_USE Status loader_open(const char *soname, bool is_in_toolkit, const LoaderSymbol *symbols, int count);

/* Opens `soname` if it lies beside the library that holds `function`. */
void loader_open_beside(const void *function, const char *soname);

/* The newest major version of the toolkit that serves both a card and a driver, which may be 0 for any. */
int loader_newest_version(int architecture, int driver_version);

/* The library of ops that is part of the program. */
#pragma once

#include "daemon/functions/function.h"

/* library/build.mk writes this table. It ends with a file that has no name. */
extern const SourceFile built_in_files[];

/* These files are ours and short, so the daemon reads them itself and starts no compile process. */
LoadedFile built_in_load(Arena *arena, SourceFile text);

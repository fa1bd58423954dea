/* What `computectl doctor` finds. It has the daemon's program examine the machine, since that program knows
 * what it needs: `computed --examine SCOPE [CONFIG]` prints a JSON array of findings. */
#pragma once

#include <jansson.h>

#include "common/arena.h"

#define EXAMINE_ROLE "--examine"
#define EXAMINE_DRIVERS "drivers"
#define EXAMINE_ALL "all"

/* A finding has the strings "check", "result", "detail" and "fix". These are its results. */
#define FINDING_OK "ok"
#define FINDING_NOTE "note" /* something is absent that few machines need */
#define FINDING_FAILED "failed"

/* `fix` may be "". */
json_t *finding_create(Arena *arena, const char *check, const char *result, const char *detail,
                       const char *fix);

/* Of the packaged service */
#define SERVICE_USER "computed"
#define SERVICE_CLIENT_GROUP "computed-users"

/* Asks a GPU back end for its cards. That loads a driver, which may crash or hang, so a process of its own
 * does it and then ends. */
#pragma once

#include "backends/backend.h"
#include "common/process.h"

/* The daemon calls `survey_main` when this is its one argument. */
#define SURVEY_ROLE "--survey"

typedef struct {
    const char *backend;
    DeviceInfos cards; /* each with all of its memory */
    Status failure;    /* why there are none; the caller frees it */

    Process process;
    int socket;
    int64_t started_at;
} Survey;

/* Several may run at once. `survey_finish` must follow. */
Survey survey_start(const char *backend);

/* Blocks, until `time_limit` after the start at the latest. The cards live in `arena`. */
void survey_finish(Arena *arena, Survey *survey, int64_t time_limit);

/* Returns the exit status. */
int survey_main(void);

/* Finds whether a daemon could serve on this machine, for `computectl doctor`. It changes nothing. */
#pragma once

#include "common/finding.h"
#include "common/status.h"

/* `config_path` may be NULL. Returns the exit status. */
int examination_main(const char *scope, const char *config_path);

/* The rest is private to this folder. */

typedef struct {
    Arena *arena;
    const char *user; /* whose rights it has */
    json_t *findings;
} Examination;

void examination_add(Examination *examination, const char *check, const char *result, const char *detail,
                     const char *fix);

/* Consumes `failure`. */
void examination_fail(Examination *examination, const char *check, Status failure, const char *fix);

void examine_compiler(Examination *examination);
void examine_drivers(Examination *examination);

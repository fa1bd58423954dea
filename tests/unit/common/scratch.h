/* A temporary folder and an arena that last for one test. */
#pragma once

#include "common/arena.h"
#include "tests/unit/compiler/checks.h"

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_create, scratch_remove)

int scratch_create(void **state);
int scratch_remove(void **state);

Arena *scratch_arena(void);

/* The absolute path of `name` in the folder. */
const char *scratch_path(const char *name);

/* Writes an executable file, and the folders that lead to it. Returns its path. */
const char *scratch_write(const char *name, const char *text);

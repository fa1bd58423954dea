/* A compile process. It does one task and exits, so a model that breaks the compiler costs only that task. */
#pragma once

/* The daemon calls `compile_child_main` when this is its one argument. */
#define COMPILE_ROLE "--compile"

/* Takes its task from the channel that it was started with. Returns the exit status. */
int compile_child_main(void);

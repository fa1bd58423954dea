/* `run --dump`: writes each node's outputs to NODE_output_PORT_ORDER. */
#pragma once

#include "client/computectl/session.h"

#define DUMP_OPTIONS (OPTION_BIT(DUMP) | OPTION_BIT(DUMP_ONLY) | OPTION_BIT(DUMP_FORMAT))

/* As `compute_run`, for a command that has any of those options. What was whole before a failure stays. */
MUST_USE Status dump_folder_run(Session *session, const ComputeRequest *request, ComputeResult **out_result,
                                int64_t *out_file_count);

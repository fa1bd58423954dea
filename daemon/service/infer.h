#pragma once

#include "daemon/service/execution.h"

/* ModelInfer's answer, for `on_ran`. It lives in the call's arena, and points into the region. */
Inference__ModelInferResponse infer_response(const Execution *execution);

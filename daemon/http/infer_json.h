/* ModelInfer over REST: KServe's JSON, and Triton's binary tensor data after it. */
#pragma once

#include "daemon/http/routes.h"

HttpDecoder infer_from_json;
HttpEncoder infer_to_json;

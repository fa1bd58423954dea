/* Lets a model that fixes its first axis take a step's rows. */
#pragma once

#include "compiler/onnx/learning.h"

/* Sets `learning->fixed_batch` if the model declares other rows than `learning` has, and fails unless those
 * are proved independent. The call has only the model's own inputs. */
MUST_USE Status first_axis_free(const Graph *graph, const FunctionCall *call, Learning *learning);

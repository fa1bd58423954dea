/* Finds the files in model_dir that hold functions: NAME.onnx, NAME.op and NAME/VERSION/model.onnx. */
#pragma once

#include "daemon/functions/function.h"

typedef LIST(FunctionFile) FunctionFiles;

/* Sorted, with file names relative to `folder`. Of a model's versions, only the highest is listed. */
MUST_USE Status model_dir_scan(Arena *arena, const char *folder, FunctionFiles *out_files);

/* An ONNX model, from its bytes to its kernels' source. */
#include "proto/onnx.pb-c.h"
#include "tests/fuzz/calls.h"

static Status run(Arena *arena, Bytes input)
{
    return compile_some_call(arena, FUNCTION_ONNX, input);
}

const FuzzTarget fuzz_target = {run, &onnx__model__descriptor};

/* What a file defines, found without a request. */
#include "compiler/compile.h"
#include "compiler/lang/lang.h"
#include "compiler/onnx/onnx.h"

static Status describe_op_file(Arena *arena, SourceFile file, FileContents *contents)
{
    Names defined = {0}, named = {0};
    TRY(lang_describe(arena, file, &contents->functions));
    TRY(lang_list_scheduled(arena, &file, &named));
    FOR_EACH (function, contents->functions)
        LIST_PUSH(arena, defined, function->name);
    FOR_EACH (name, named)
        if (!names_contain(defined, *name))
            LIST_PUSH(arena, contents->scheduled, *name);
    return OK;
}

Status describe_file(Arena *arena, FunctionKind kind, SourceFile file, const char *name,
                     FileContents *out_contents)
{
    *out_contents = (FileContents){0};
    if (kind == FUNCTION_OP)
        return describe_op_file(arena, file, out_contents);
    Signature signature = {0};
    TRY(onnx_describe(arena, file, &signature));
    signature.name = name;
    LIST_PUSH(arena, out_contents->functions, signature);
    return OK;
}

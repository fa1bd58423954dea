#include "compiler/onnx/sequence.h"

enum { IN_NO_GRAPH = -1 };

typedef struct {
    Stage stand_in; /* first */
    Stages items;
} Sequence;

Stage *sequence_new(Arena *arena, const char *name, DType type, Stages items)
{
    Sequence *sequence = NEW(arena, Sequence);
    *sequence = (Sequence){{.name = name, .id = IN_NO_GRAPH, .type = type}, items};
    return &sequence->stand_in;
}

const Stages *sequence_items(const Stage *value)
{
    return value->id == IN_NO_GRAPH ? &((const Sequence *)value)->items : NULL;
}

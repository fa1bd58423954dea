#include "daemon/compile/program_bytes.h"

#include "backends/executable.h"
#include "compiler/tuning/encode.h"

static void put_part(Text *out, const Part *part)
{
    bytes_put_integer(out, part->kind);
    bytes_put_integer(out, part->state_count);
    bytes_put_integer(out, part->has_condition);
    bytes_put_integer(out, part->is_steady);
    FOR_EACH (name, part->outputs)
        bytes_put_string(out, *name);
}

/* Only a turn has no limit among its outputs, and every loop's state has the turn's number. */
static Part get_part(Arena *arena, ByteReader *reader, int output_count)
{
    Part part = {.kind = bytes_get_index(reader, PART_TURN + 1)};
    part.state_count = bytes_get_index(reader, output_count + (part.kind != PART_BEFORE_LOOP));
    part.has_condition = bytes_get_index(reader, 2);
    part.is_steady = bytes_get_index(reader, 2);
    reader->failed |= (part.kind >= PART_BEFORE_LOOP) != (part.state_count > 0);
    for (int left = part.kind == PART_LAST ? 0 : output_count; left > 0; left--)
        LIST_PUSH(arena, part.outputs, bytes_get_string(reader));
    return part;
}

static void put_dump(Text *out, const Dump *dump)
{
    bytes_put_integer(out, dump->node_count);
    bytes_put_integer(out, dump->values.count);
    FOR_EACH (value, dump->values) {
        bytes_put_string(out, value->label.node);
        bytes_put_integer(out, value->label.port);
        bytes_put_integer(out, value->label.order);
        bytes_put_integer(out, value->segment);
        bytes_put_integer(out, value->output);
        bytes_put_integer(out, value->ready_after);
    }
}

/* The program must have its segments. */
static Dump get_dump(Arena *arena, ByteReader *reader, const Program *program)
{
    Dump dump = {.node_count = bytes_get_index(reader, INT32_MAX)};
    for (int left = bytes_get_count(reader); left > 0; left--) {
        DumpedValue value = {.label.node = bytes_get_string(reader)};
        value.label.port = bytes_get_index(reader, INT32_MAX);
        value.label.order = bytes_get_index(reader, dump.node_count);
        value.segment = bytes_get_index(reader, program->segments.count);
        value.output = bytes_get_index(reader, program->segments.items[value.segment].plan->outputs.count);
        value.ready_after = bytes_get_index(reader, program->segments.count);
        LIST_PUSH(arena, dump.values, value);
    }
    return dump;
}

Bytes program_encode(Arena *arena, const Program *program)
{
    Text out = {.arena = arena};
    bytes_put_integer(&out, program->input_count);
    bytes_put_integer(&out, program->output_count);
    bytes_put_integer(&out, program->slot_count);
    put_part(&out, &program->part);
    bytes_put_integer(&out, program->nodes.count);
    FOR_EACH (node, program->nodes) {
        bytes_put_string(&out, node->name);
        bytes_put_integer(&out, node->site);
    }
    bytes_put_integer(&out, program->segments.count);
    FOR_EACH (segment, program->segments) {
        bytes_put_integer(&out, segment->site);
        bytes_put_blob(&out, segment->executable);
        FOR_EACH (slot, segment->slots)
            bytes_put_integer(&out, *slot);
    }
    survey_put(&out, program->survey);
    put_dump(&out, &program->dump);
    return bytes_of_text(&out);
}

static Status read_segment(Arena *arena, ByteReader *reader, Program *program)
{
    Segment segment = {.site = bytes_get_index(reader, MAX_SITES)};
    segment.executable = bytes_get_blob(reader);
    Executable executable;
    TRY(executable_decode(arena, segment.executable, &executable));
    segment.plan = executable.plan;
    for (int left = segment.plan->inputs.count + segment.plan->outputs.count; left > 0; left--)
        LIST_PUSH(arena, segment.slots, bytes_get_index(reader, program->slot_count));
    program_add_segment(arena, program, segment);
    return OK;
}

Status program_decode(Arena *arena, Bytes bytes, Program **out_program)
{
    ByteReader reader = {.rest = bytes};
    Program *program = *out_program = NEW(arena, Program);
    program->input_count = bytes_get_count(&reader);
    program->output_count = bytes_get_count(&reader);
    program->slot_count = bytes_get_count(&reader);
    program->part = get_part(arena, &reader, program->output_count);
    for (int left = bytes_get_count(&reader); left > 0; left--) {
        PlacedNode node = {.name = bytes_get_string(&reader)};
        node.site = bytes_get_index(&reader, MAX_SITES);
        LIST_PUSH(arena, program->nodes, node);
    }
    for (int left = bytes_get_count(&reader); left > 0; left--)
        TRY(read_segment(arena, &reader, program));
    if (program->segments.count > 0) {
        program->survey = survey_get(arena, &reader, program->segments.items[0].plan->launches.count);
        program->dump = get_dump(arena, &reader, program);
    }
    if (!bytes_finished(&reader) || program->segments.count == 0)
        return status_error(STATUS_INTERNAL, "a program was garbled on its way from a compile process");
    return OK;
}

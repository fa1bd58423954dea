/* `layout` and `stage`. The first layout named for an intermediate becomes its storage. Any other, and any
 * for a tensor that belongs to the caller or the model, is met by a copy. */
#include <stdio.h>
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/gather.h"
#include "compiler/schedule/passes.h"

typedef struct {
    Schedule *schedule;
    Stages order; /* the graph's stages so far, with the copies among them */
} Arranger;

/* An axis goes by its own name or its size's, by the index that the reader puts there, or by its place. */
static int find_axis(const Stage *tensor, const Stage *reader, const char *name)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        if (strcmp(tensor->axes[axis]->name, name) == 0)
            return axis;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->size_names[axis] && strcmp(tensor->size_names[axis], name) == 0)
            return axis;
    for (int axis = 0; axis < tensor->rank; axis++) {
        char place[16];
        snprintf(place, sizeof place, "i%d", axis);
        if (strcmp(place, name) == 0)
            return axis;
    }
    Exprs loads = expr_loads_of(reader->body, tensor);
    FOR_EACH (load, loads)
        for (int axis = 0; axis < tensor->rank; axis++)
            if ((*load)->args[axis]->kind == EXPR_VAR && strcmp((*load)->args[axis]->name, name) == 0)
                return axis;
    return -1;
}

static Status refuse_axis(const Directive *directive, const Stage *tensor, const char *name)
{
    Text known = {.arena = expr_arena(stage_count(tensor, tensor->pool))};
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&known, "%s%s", axis ? ", " : "", tensor->axes[axis]->name);
    return source_error(directive->place, "\"%s\" has no axis \"%s\" (it has %s)", tensor->name, name,
                        tensor->rank ? text_string(&known) : "none");
}

static Status read_layout(const Directive *directive, const Stage *tensor, const Stage *reader,
                          Layout *out_layout)
{
    enum { QUOTIENT = 1, REMAINDER = 2, BOTH = 3 };
    int parts[MAX_RANK] = {0};
    int64_t factors[MAX_RANK] = {0};
    *out_layout = (Layout){0};
    FOR_EACH (term, directive->terms) {
        int axis = find_axis(tensor, reader, term->axis);
        if (axis < 0)
            return refuse_axis(directive, tensor, term->axis);
        int part = term->kind == TERM_WHOLE ? BOTH : term->kind == TERM_QUOTIENT ? QUOTIENT : REMAINDER;
        if (parts[axis] & part || (parts[axis] && factors[axis] != term->factor))
            return source_error(directive->place, "give \"%s\" once, or as `/ N` and `%% N` with the same N",
                                term->axis);
        parts[axis] |= part;
        factors[axis] = term->factor;
        layout_append(out_layout, axis, term->kind, term->factor);
    }
    for (int axis = 0; axis < tensor->rank; axis++)
        if (parts[axis] != BOTH)
            return source_error(directive->place, "this layout leaves out %s axis \"%s\" of \"%s\"",
                                parts[axis] ? "part of" : "the", tensor->axes[axis]->name, tensor->name);
    return OK;
}

static StageSchedule *adopt_copy(Arranger *arranger, Stage *copy)
{
    StageSchedule *entry = schedule_of(arranger->schedule, copy);
    entry->is_copy = true;
    record_reads(arranger->schedule, copy, copy->body);
    LIST_PUSH(arranger->schedule->graph->arena, arranger->order, copy);
    return entry;
}

static StageSchedule *add_copy(Arranger *arranger, Stage *source, const char *suffix)
{
    Graph *graph = arranger->schedule->graph;
    return adopt_copy(arranger,
                      make_copy(graph, source, arena_format(graph->arena, "%s.%s", source->name, suffix)));
}

static const Expr *load_from_copy(const Expr *expr, void *context)
{
    Stage **pair = context;
    return expr->kind == EXPR_LOAD && expr->stage == pair[0] ? expr_load(pair[1], expr->args) : expr;
}

/* After a reader's body has changed, and may no longer load `source`. */
static void update_readers(Schedule *schedule, Stage *reader, Stage *source)
{
    record_reads(schedule, reader, reader->body);
    Stages *readers = &schedule_of(schedule, source)->readers;
    int kept = 0;
    FOR_EACH (other, *readers)
        if (*other != reader || expr_loads_of(reader->body, source).count)
            readers->items[kept++] = *other;
    readers->count = kept;
}

static void redirect_reads(Schedule *schedule, Stage *reader, Stage *source, Stage *copy)
{
    reader->body = expr_rewrite(reader->body, load_from_copy, (Stage *[]){source, copy});
    update_readers(schedule, reader, source);
}

static StageSchedule *find_copy(Schedule *schedule, const StageSchedule *source, const Layout *layout)
{
    FOR_EACH (reader, source->readers) {
        StageSchedule *entry = schedule_of(schedule, *reader);
        if (entry->is_copy && entry->has_layout && layout_equal(&entry->layout, layout))
            return entry;
    }
    return NULL;
}

static void lay_out_operand(Arranger *arranger, Stage *reader, Stage *tensor, const Layout *layout)
{
    Schedule *schedule = arranger->schedule;
    StageSchedule *entry = schedule_of(schedule, tensor);
    bool is_free =
        tensor->kind == STAGE_COMPUTED && !entry->has_layout && !graph_is_output(schedule->graph, tensor);
    if (!is_free && !layout_equal(&entry->layout, layout)) {
        StageSchedule *copy = find_copy(schedule, entry, layout);
        entry = copy ? copy : add_copy(arranger, tensor, "packed");
        redirect_reads(schedule, reader, tensor, entry->stage);
    }
    entry->layout = *layout;
    entry->has_layout = true;
}

static Status stage_operand(Arranger *arranger, StageSchedule *reader, const Directive *directive,
                            Stage *tensor)
{
    Schedule *schedule = arranger->schedule;
    const char *suffix = directive->in_shared ? "shared" : "local";
    Stage *copy = NULL;
    if (directive->gathered) {
        const char *name = arena_format(schedule->graph->arena, "%s.%s", directive->names.items[0], suffix);
        TRY(gather_operand(schedule, reader, directive, name, &copy));
        if (!copy)
            return OK;
        adopt_copy(arranger, copy);
        Exprs loads = expr_find(copy->body, EXPR_LOAD);
        update_readers(schedule, reader->stage, loads.count ? loads.items[0]->stage : tensor);
    } else {
        copy = add_copy(arranger, tensor, suffix)->stage;
        redirect_reads(schedule, reader->stage, tensor, copy);
    }
    schedule_of(schedule, copy)->staging = directive;
    schedule_of(schedule, copy)->staged_for = reader->stage;
    return OK;
}

static Status apply_directive(Arranger *arranger, StageSchedule *entry, const Directive *directive)
{
    Schedule *schedule = arranger->schedule;
    Stage *stage = entry->stage;
    if (directive->kind == DIRECTIVE_LAYOUT && strcmp(directive->names.items[0], stage->name) == 0) {
        entry->has_layout = true;
        return read_layout(directive, stage, stage, &entry->layout);
    }
    TRY(schedule_check_operand(schedule, stage, directive));
    Stage *tensor = schedule_operand(schedule, stage, directive->names.items[0]);
    if (tensor && directive->kind == DIRECTIVE_LAYOUT) {
        Layout layout;
        TRY(read_layout(directive, tensor, stage, &layout));
        lay_out_operand(arranger, stage, tensor, &layout);
    } else if (tensor) {
        TRY(stage_operand(arranger, entry, directive, tensor));
    }
    return OK;
}

/* The caller's tensors are row-major, so an output stored in any other way is converted at the edge. */
static void convert_outputs(Arranger *arranger)
{
    FOR_EACH (output, arranger->schedule->graph->outputs) {
        if (layout_is_row_major(&schedule_of(arranger->schedule, output->stage)->layout))
            continue;
        output->stage = add_copy(arranger, output->stage, "result")->stage;
    }
}

/* So are a routine's operands, and no later reader may rearrange them. */
static void convert_operands(Arranger *arranger, RoutineCall *call)
{
    FOR_EACH (operand, call->operands) {
        if (!layout_is_row_major(&schedule_of(arranger->schedule, operand->stage)->layout))
            operand->stage = add_copy(arranger, operand->stage, "operand")->stage;
        operand->stage->is_operand = true;
        schedule_of(arranger->schedule, operand->stage)->has_layout = true;
    }
}

Status arrange_storage(Schedule *schedule)
{
    Graph *graph = schedule->graph;
    Arranger arranger = {.schedule = schedule};
    FOR_EACH (stage, graph->stages) {
        StageSchedule *entry = schedule_of(schedule, *stage);
        if (entry->is_automatic && (*stage)->kind == STAGE_COMPUTED)
            choose_layouts(schedule, entry);
        static const DirectiveKind rounds[] = {DIRECTIVE_LAYOUT, DIRECTIVE_STAGE};
        for (int round = 0; round < COUNT_OF(rounds) && (*stage)->kind == STAGE_COMPUTED; round++)
            FOR_EACH (directive, entry->block.directives)
                if (directive->kind == rounds[round])
                    TRY(apply_directive(&arranger, entry, directive));
        if (routine_starts_at(graph->stages, stage))
            convert_operands(&arranger, (*stage)->call);
        LIST_PUSH(graph->arena, arranger.order, *stage);
    }
    convert_outputs(&arranger);
    graph->stages = arranger.order;
    for (int i = 0; i < graph->stages.count; i++)
        schedule_of(schedule, graph->stages.items[i])->place = i;
    return OK;
}

#include "compiler/tuning/trace.h"

static void describe_record(Text *text, const TunedRecord *record, const Topic *topic)
{
    Text taken = {.arena = text->arena}, passed = {.arena = text->arena};
    const char *id = tuned_id(text->arena, record);
    FOR_EACH (pick, record->picks) {
        const Decision *decision = topic_find(topic, pick->decision);
        if (decision && decision->taken && strcmp(decision->taken, pick->value) == 0)
            text_format(&taken, "%s %s %s", taken.length ? "," : "", pick->decision, pick->value);
        else
            text_format(
                &passed, "# passed over in record %s: %s %s, since %s\n", id, pick->decision, pick->value,
                decision ? "that is not among the answers here" : "that decision does not arise here");
    }
    if (taken.length)
        text_format(text, "%s# from tuned record %s:%s\n", text_string(&passed), id, text_string(&taken));
    else
        text_format(text, "%s# automatic\n", text_string(&passed));
}

void trace_records(Schedule *schedule)
{
    FOR_EACH (topic, *schedule->survey) {
        const TunedRecord *record = tuned_find(schedule->tuned, (*topic)->subject);
        if (!record)
            continue;
        Text origin = {.arena = schedule->graph->arena};
        describe_record(&origin, record, *topic);
        FOR_EACH (name, (*topic)->stages) {
            Stage *stage = graph_find(schedule->graph, *name);
            if (stage && schedule_of(schedule, stage)->is_automatic)
                schedule_of(schedule, stage)->block.origin = text_string(&origin);
        }
    }
}

/* The root of the kernel that computes a stage, or of one such kernel. */
static const Stage *find_root(Schedule *schedule, Stage *stage)
{
    const StageSchedule *entry = schedule_of(schedule, stage);
    Stage *outer = entry->is_inlined && entry->readers.count ? entry->readers.items[0]
                                                             : schedule_host(schedule, entry, NULL);
    return outer ? find_root(schedule, outer) : stage;
}

/* What a rewrite or a layout adds for a stage is named after it. */
static bool is_named_for(const char *label, const char *stage)
{
    size_t length = strlen(stage);
    return strncmp(label, stage, length) == 0 && (!label[length] || label[length] == '.');
}

Topics trace_launches(Schedule *schedule, const Plan *plan)
{
    Arena *arena = schedule->graph->arena;
    FOR_EACH (topic, *schedule->survey) {
        Names names = {0};
        FOR_EACH (name, (*topic)->stages) {
            Stage *stage = graph_find(schedule->graph, *name);
            LIST_PUSH(arena, names, *name);
            if (stage)
                LIST_PUSH(arena, names, find_root(schedule, stage)->name);
        }
        for (int launch = 0; launch < plan->launches.count; launch++) {
            bool is_own = false;
            FOR_EACH (name, names)
                is_own |= is_named_for(plan->launches.items[launch].stage, *name);
            if (is_own)
                LIST_PUSH(arena, (*topic)->launches, launch);
        }
    }
    return *schedule->survey;
}

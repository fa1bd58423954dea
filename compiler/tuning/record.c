#include "compiler/tuning/record.h"

#include <inttypes.h>
#include <string.h>

enum { ID_DIGITS = 12 };

bool subject_equal(Subject a, Subject b)
{
    return a.op == b.op && strcmp(a.shape, b.shape) == 0;
}

const char *tuned_target_name(Arena *arena, const Target *target)
{
    const GpuTarget *gpu = &target->gpu;
    if (target->kind == TARGET_CPU)
        return arena_format(arena, "cpu:%s threads=%d l1=%dK l2=%dK", isa_name(target->isa), target->threads,
                            target->l1_bytes / 1024, target->l2_bytes / 1024);
    if (target->kind == TARGET_CUDA)
        return arena_format(arena, "cuda:sm_%d units=%d", gpu->architecture, gpu->units);
    return arena_format(arena, "%s:%08x units=%d", target_kind_name(target->kind), gpu->model, gpu->units);
}

const char *tuned_id(Arena *arena, const TunedRecord *record)
{
    const char *key = arena_format(arena, "%s\n%016" PRIx64 "\n%s", record->target, record->subject.op,
                                   record->subject.shape);
    char hex[HASH_HEX_SIZE];
    hash_to_hex(hash_bytes(key, strlen(key)), hex);
    return arena_string(arena, hex, ID_DIGITS);
}

TunedRecords tuned_for_target(Arena *arena, TunedRecords records, const char *target)
{
    TunedRecords kept = {0};
    FOR_EACH (record, records)
        if (strcmp(record->target, target) == 0)
            LIST_PUSH(arena, kept, *record);
    return kept;
}

const TunedRecord *tuned_find(TunedRecords records, Subject subject)
{
    FOR_EACH (record, records)
        if (subject_equal(record->subject, subject))
            return record;
    return NULL;
}

const char *picks_find(Picks picks, const char *decision)
{
    FOR_EACH (pick, picks)
        if (strcmp(pick->decision, decision) == 0)
            return pick->value;
    return NULL;
}

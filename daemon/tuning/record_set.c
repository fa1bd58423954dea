#include "daemon/tuning/record_set.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/tuning/encode.h"
#include "daemon/owned.h"

static void add_copy(RecordSet *set, const TunedRecord *record)
{
    Arena *arena = &set->arena;
    TunedRecord copy = {.target = arena_duplicate(arena, record->target),
                        .subject = {record->subject.op, arena_duplicate(arena, record->subject.shape)},
                        .speedup = record->speedup};
    FOR_EACH (pick, record->picks)
        LIST_PUSH(arena, copy.picks,
                  (Pick){arena_duplicate(arena, pick->decision), arena_duplicate(arena, pick->value)});
    FOR_EACH (call, record->calls) {
        LIST_PUSH(arena, copy.calls, *call);
        LIST_PUSH(arena, set->calls, *call);
    }
    LIST_PUSH(arena, set->records, copy);
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static int compare_records(const TunedRecord *a, const TunedRecord *b)
{
    int order = strcmp(a->target, b->target);
    order = order ? order : strcmp(a->subject.shape, b->subject.shape);
    return order ? order : compare_keys(&a->subject.op, &b->subject.op);
}

/* Of pointers into one array, which keeps equal records in their order. */
static int compare_places(const void *a, const void *b)
{
    const TunedRecord *left = *(const TunedRecord *const *)a, *right = *(const TunedRecord *const *)b;
    int order = compare_records(left, right);
    return order ? order : (left > right) - (left < right);
}

RecordSet *record_set_create(TunedRecords first, TunedRecords rest)
{
    Arena scratch = {0};
    int count = first.count + rest.count;
    TunedRecord *all = NEW_ARRAY(&scratch, TunedRecord, count);
    const TunedRecord **order = NEW_ARRAY(&scratch, const TunedRecord *, count);
    for (int i = 0; i < count; i++) {
        all[i] = i < first.count ? first.items[i] : rest.items[i - first.count];
        order[i] = &all[i];
    }
    qsort(order, (size_t)count, sizeof(const TunedRecord *), compare_places);

    RecordSet *set = NEW_OWNED(RecordSet);
    set->references = 1;
    for (int i = 0; i < count; i++)
        if (i == 0 || compare_records(order[i - 1], order[i]) != 0)
            add_copy(set, order[i]);
    if (set->calls.count)
        qsort(set->calls.items, (size_t)set->calls.count, sizeof *set->calls.items, compare_keys);
    set->key = tuned_hash(set->records);
    arena_free(&scratch);
    return set;
}

RecordSet *record_set_retain(RecordSet *set)
{
    if (set)
        set->references++;
    return set;
}

void record_set_release(RecordSet *set)
{
    if (set && --set->references == 0)
        owned_free(set);
}

static uint64_t stir(uint64_t key, uint64_t value)
{
    return (key ^ key >> 32 ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

uint64_t call_key(const FunctionCall *call)
{
    uint64_t key = 0;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = &call->inputs[i];
        for (const char *letter = dtype_name(input->type); *letter; letter++)
            key = stir(key, (uint64_t)*letter);
        for (int axis = 0; axis < input->rank; axis++)
            key = stir(key, (uint64_t)input->shape[axis]);
    }
    return key;
}

static bool has_free_sizes(const Signature *signature)
{
    FOR_EACH (input, signature->inputs) {
        bool is_free = input->rank == ANY_RANK;
        for (int axis = 0; axis < input->rank; axis++)
            is_free |= input->shape[axis] == ANY_SIZE;
        if (is_free)
            return true;
    }
    return false;
}

void record_set_apply(const RecordSet *set, const Signature *signature, CompileRequest *request)
{
    if (!set || request->no_automatic_schedule)
        return;
    request->tuned = set->records;
    request->tuned_key = set->key;
    if (set->calls.count && has_free_sizes(signature)) {
        uint64_t key = call_key(&request->call);
        request->fixes_sizes |=
            bsearch(&key, set->calls.items, (size_t)set->calls.count, sizeof key, compare_keys) != NULL;
    }
}

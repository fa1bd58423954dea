/* Records that never change, so that a request keeps those that admitted it. */
#pragma once

#include "compiler/compile.h"

typedef struct {
    Arena arena;
    int references;
    TunedRecords records; /* sorted, with one for each target and subject */
    Hash key;
    CallKeys calls; /* of them all, sorted */
} RecordSet;

/* It copies both. Where they have the same target and subject, the earliest of `first` stays. */
RecordSet *record_set_create(TunedRecords first, TunedRecords rest);

/* These are harmless to NULL. */
RecordSet *record_set_retain(RecordSet *set);
void record_set_release(RecordSet *set);

/* Stands for the types and shapes of a call's inputs. Stored records hold these. */
uint64_t call_key(const FunctionCall *call);

/* Lends the records to a request. They are for stages of known sizes, so a call that is like one which was
 * tuned has its sizes fixed. */
void record_set_apply(const RecordSet *set, const Signature *signature, CompileRequest *request);

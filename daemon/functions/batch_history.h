/* What a function's earlier requests have taught about batching it. It only sets a batch's size and the pace
 * of compiling; no answer depends on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_BATCH_REQUESTS = 64, REMEMBERED_KINDS = 64, SLOW_BATCHES_TO_SHRINK = 16 };

/* Requests that differ only in how many rows they have. */
typedef struct {
    uint64_t key;
    int64_t row_time;  /* in the latest run; 0 until there has been one */
    int64_t most_rows; /* that may compile */

    /* A further limit, after batches that were slow, or one that failed for no fault of its data */
    int64_t shrunk_rows, shrunk_until;

    int64_t lone_rows, lone_row_time; /* of the fastest recent run that was no batch */
    int slow_batches;                 /* in a row */
} RequestKind;

/* It starts zeroed. */
typedef struct {
    RequestKind kinds[REMEMBERED_KINDS];
    int next_kind;

    int missed_turns; /* that could have been batches, had there been a plan */
    int compiles;
    int64_t next_compile_at;
    uint64_t compiling_kind;
    int64_t compiling_rows;
} BatchHistory;

void request_kind_note_lone_run(RequestKind *kind, int64_t time, int64_t rows);

/* Batches that keep taking longer for each row than lone runs do are shrunk, in the end to nothing. */
void request_kind_note_batch(RequestKind *kind, int64_t time, int64_t rows, int64_t now);

void request_kind_shrink(RequestKind *kind, int64_t failed_rows, int64_t now);
int64_t request_kind_most_rows(const RequestKind *kind, int64_t now);

/* One that is new takes the place of the oldest. */
RequestKind *batch_history_kind(BatchHistory *history, uint64_t key);

/* Notes a turn that had no plan for a batch of `rows`, and says whether to have one compiled. */
bool batch_history_miss(BatchHistory *history, uint64_t key, int64_t rows, int64_t now);

/* The latest such compile failed, for a batch of that size or of any. */
void batch_history_refuse(BatchHistory *history, bool at_any_size);

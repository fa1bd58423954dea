#include "daemon/functions/batch_history.h"

#include "common/clock.h"

/* The record fades, so that it follows a machine that has become busier. */
void request_kind_note_lone_run(RequestKind *kind, int64_t time, int64_t rows)
{
    kind->row_time = time / rows + 1;
    kind->lone_row_time += kind->lone_row_time / 16;
    if (!kind->lone_rows || kind->row_time < kind->lone_row_time) {
        kind->lone_row_time = kind->row_time;
        kind->lone_rows = rows;
    }
}

/* Losing to a lone request of more rows is no reason for smaller batches. */
void request_kind_note_batch(RequestKind *kind, int64_t time, int64_t rows, int64_t now)
{
    kind->row_time = time / rows + 1;
    bool is_slow = kind->lone_rows && rows > kind->lone_rows &&
                   kind->row_time > kind->lone_row_time + kind->lone_row_time / 20;
    kind->slow_batches = is_slow ? kind->slow_batches + 1 : 0;
    if (kind->slow_batches == SLOW_BATCHES_TO_SHRINK) {
        kind->slow_batches = 0;
        request_kind_shrink(kind, rows, now);
    }
}

void request_kind_shrink(RequestKind *kind, int64_t failed_rows, int64_t now)
{
    kind->shrunk_rows = failed_rows / 2;
    kind->shrunk_until = now + 60 * SECOND;
}

int64_t request_kind_most_rows(const RequestKind *kind, int64_t now)
{
    return now < kind->shrunk_until && kind->shrunk_rows < kind->most_rows ? kind->shrunk_rows
                                                                           : kind->most_rows;
}

RequestKind *batch_history_kind(BatchHistory *history, uint64_t key)
{
    for (RequestKind *kind = history->kinds; kind < history->kinds + REMEMBERED_KINDS; kind++)
        if (kind->key == key)
            return kind;
    RequestKind *kind = &history->kinds[history->next_kind];
    history->next_kind = (history->next_kind + 1) % REMEMBERED_KINDS;
    *kind = (RequestKind){.key = key, .most_rows = INT64_MAX};
    return kind;
}

/* A chance meeting of two requests is not worth a compile. And each compile doubles the wait for the next, up
 * to a quarter of an hour, so no stream of shapes can make many. */
bool batch_history_miss(BatchHistory *history, uint64_t key, int64_t rows, int64_t now)
{
    enum { MISSES_FOR_A_COMPILE = 4, MOST_DOUBLINGS = 12 };
    if (now < history->next_compile_at || ++history->missed_turns < MISSES_FOR_A_COMPILE)
        return false;
    history->missed_turns = 0;
    history->next_compile_at = now + ((SECOND / 4) << history->compiles);
    history->compiles += history->compiles < MOST_DOUBLINGS;
    history->compiling_kind = key;
    history->compiling_rows = rows;
    return true;
}

void batch_history_refuse(BatchHistory *history, bool at_any_size)
{
    batch_history_kind(history, history->compiling_kind)->most_rows =
        at_any_size ? 0 : history->compiling_rows / 2;
}

/* The automatic scheduler's rules for a CPU, one for each kind of stage. */
#pragma once

#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/writer.h"

void choose_cpu_layouts(Schedule *schedule, StageSchedule *entry);

/* Whether a rule may compute the stage within the loops of its readers. */
bool is_free_to_place(const Schedule *schedule, const StageSchedule *entry);

/* Places a stage in a loop of `host`, and starts on the stage's own loops. */
Writer start_guest(Schedule *schedule, StageSchedule *entry, const Stage *host, const char *loop);

/* Register tiles, in blocks that suit the caches. */
void write_dense_loops(Schedule *schedule, Writer *writer, const Contraction *contraction);

/* For all else: the loops follow storage, with vectors innermost. The first `shared_axes` axes belong to a
 * group of stages that are computed a row at a time, and are left alone. */
void write_streaming_loops(Schedule *schedule, Writer *writer, int shared_axes);

/* Below this many operations, waking another thread costs more than it saves. */
enum { WORK_FOR_THREADS = 1 << 14 };

/* Enough tasks that threads of unequal speed finish together. */
enum { TASKS_PER_THREAD = 16 };

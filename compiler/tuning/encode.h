/* Records and surveys, on their way between the daemon and a compile process. This is no stored format. What
 * is read points into the input. */
#pragma once

#include "common/bytes.h"
#include "compiler/tuning/survey.h"

/* These carry only what the compiler uses. */
void tuned_put(Text *out, TunedRecords records);
TunedRecords tuned_get(Arena *arena, ByteReader *reader);

/* Equal for records that would give equal plans. */
Hash tuned_hash(TunedRecords records);

void survey_put(Text *out, Topics survey);
Topics survey_get(Arena *arena, ByteReader *reader, int launch_count);

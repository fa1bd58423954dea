/* The stored format of records, in state_dir and in exports alike. docs/tuning.md describes it. */
#pragma once

#include "common/bytes.h"
#include "compiler/tuning/record.h"

enum { MOST_RECORD_FILE_BYTES = 16 << 20, MOST_PICKS = 32, MOST_CALLS = 8 };

Bytes records_print(Arena *arena, TunedRecords records);

/* It checks the form alone. Whether a compiler knows a target, a decision or a value is no reason to refuse a
 * file. */
MUST_USE Status records_parse(Arena *arena, Bytes bytes, TunedRecords *out_records);

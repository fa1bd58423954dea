#include "compiler/tuning/record.h"

#include <string.h>

bool subject_equal(Subject a, Subject b)
{
    return a.op == b.op && strcmp(a.shape, b.shape) == 0;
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

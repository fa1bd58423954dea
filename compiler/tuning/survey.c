#include "compiler/tuning/survey.h"

#include <string.h>

Topic *survey_find(Topics survey, Subject subject)
{
    FOR_EACH (topic, survey)
        if (subject_equal((*topic)->subject, subject))
            return *topic;
    return NULL;
}

Decision *topic_find(const Topic *topic, const char *decision)
{
    FOR_EACH (known, topic->decisions)
        if (strcmp((*known)->name, decision) == 0)
            return *known;
    return NULL;
}

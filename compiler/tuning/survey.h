/* The questions that the automatic scheduler asked itself, with the answers that it weighed. They are the
 * space that tuning searches. */
#pragma once

#include "compiler/function.h"
#include "compiler/tuning/record.h"

typedef struct {
    const char *value;
    double cost; /* only its order among a decision's offers matters */
} Alternative;

typedef struct {
    const char *name;
    LIST(Alternative) offers;
    const char *taken;
} Decision;

/* All the stages that have one subject. */
typedef struct {
    Subject subject;
    LIST(Decision *) decisions;
    Names stages;
    LIST(int) launches; /* of the plan: those that compute them */
} Topic;

typedef LIST(Topic *) Topics;

/* NULL if there is none. */
Topic *survey_find(Topics survey, Subject subject);
Decision *topic_find(const Topic *topic, const char *decision);

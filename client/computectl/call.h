/* The request that `run`, `bench`, `explain` and `tune` all make out of `F INPUT...` and their options. */
#pragma once

#include "client/computectl/session.h"

#define CALL_OPTIONS                                                                                   \
    (OPTION_BIT(DEVICE) | OPTION_BIT(SCHEDULE) | OPTION_BIT(NO_AUTO_SCHEDULE) | OPTION_BIT(NO_FUSE) |  \
     OPTION_BIT(SOFT_PLACEMENT) | OPTION_BIT(PRIORITY) | OPTION_BIT(TIMEOUT) | OPTION_BIT(PRECISION) | \
     OPTION_BIT(GRAD))

typedef enum { CALL_WITH_DATA, CALL_WITH_SHAPES } CallNeeds;
typedef Status CallAction(Session *session, const ComputeRequest *request);

/* Builds the request and hands it to `action`. Where F is a file, it is uploaded for just that long. */
MUST_USE Status call_perform(Session *session, CallNeeds needs, CallAction *action);

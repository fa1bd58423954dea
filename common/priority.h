/* The classes of work. A device serves a class only while those before it have nothing for it. */
#pragma once

typedef enum { PRIORITY_HIGH, PRIORITY_NORMAL, PRIORITY_LOW, PRIORITY_COUNT } Priority;

static inline const char *priority_name(Priority priority)
{
    return priority == PRIORITY_HIGH ? "high" : priority == PRIORITY_NORMAL ? "normal" : "low";
}

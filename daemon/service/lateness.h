/* Keeps an overloaded device for the requests that can still be answered in time. The head of a long queue is
 * always about to expire, so a device that took each in turn would finish none. */
#pragma once

#include "daemon/service/execution.h"

/* Until its deadline or its `timeout`, whichever is first. INT64_MAX if it has neither. */
int64_t lateness_time_left(const Execution *execution);

/* For one whose run is about to start, or to join a batch. It is DEADLINE_EXCEEDED if that would probably end
 * too late, and another request could use the device. */
MUST_USE Status lateness_check(const Execution *execution);

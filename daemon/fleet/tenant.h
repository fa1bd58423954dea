/* A client as the devices know it: its share of their time, its memory there, and the functions with which it
 * has crashed them. */
#pragma once

#include "common/hash.h"
#include "common/status.h"
#include "scheduler/scheduler.h"

enum { REMEMBERED_CRASHERS = 16 };

typedef struct {
    Hash function;
    int count;
    int64_t forgotten_at;
    char reason[256];
} CrashRecord;

/* Its owner zeroes it, and sets the share's weight and the limit. It must outlive the fleet. */
typedef struct {
    Share share;
    int64_t memory_limit;            /* on each device; 0 for none */
    int64_t kept_bytes[MAX_DEVICES]; /* of the tensors that are not lost */
    int kept_count;
    CrashRecord crashes[REMEMBERED_CRASHERS];
} Tenant;

/* Notes that a request cost a worker, and was to blame. */
void tenant_note_crash(Tenant *tenant, Hash function, const char *reason);

/* Fails, with the reason, for a function that has done so too often of late. */
MUST_USE Status tenant_check_function(const Tenant *tenant, Hash function);

void tenant_forgive_crashes(Tenant *tenant);

/* Whether its kept tensors on a device leave room in its quota for `bytes` more. */
bool tenant_has_room(const Tenant *tenant, int device, int64_t bytes);
MUST_USE Status tenant_refuse_memory(const Tenant *tenant, int device, int64_t bytes);

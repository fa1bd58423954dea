/* Our side: a private daemon with one device, reached as any client would reach it. */
#pragma once

#include "client/compute.h"
#include "common/bytes.h"
#include "common/process.h"
#include "tests/gpu_check/array.h"

typedef struct {
    Arena *arena;
    const char *folder;
    Process process;
    ComputeClient *client;
    const char *description; /* the card, its driver and its libraries */
} Server;

/* A request whose inputs are on the device. */
typedef struct {
    Server *server;
    ComputeRequest *request;
    LIST(const char *) handles;
} Call;

/* Without `may_use_vendor`, the daemon finds no cuBLASLt, so all its kernels are its own. `server_stop` must
 * follow, even after a failure. */
MUST_USE Status server_start(Arena *arena, const char *backend, bool may_use_vendor, Server *out_server);
void server_stop(Server *server);

MUST_USE Status server_load(Server *server, const char *file_name, Bytes contents);

Call call_new(Server *server, const char *function);
void call_free(Call *call);
MUST_USE Status call_set_input(Call *call, const char *name, const Array *array);
MUST_USE Status call_check(Call *call, const Expected *expected);

/* The median, by the device's own clock. */
MUST_USE Status call_time(Call *call, int runs, double *out_milliseconds);

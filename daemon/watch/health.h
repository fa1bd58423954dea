/* gRPC's health service. Anyone may call it, so what a call can hold is bounded in number and in time. */
#pragma once

typedef struct Health Health;
struct Daemon;

Health *health_open(struct Daemon *daemon);

/* Once the server has drained. Harmless to NULL. */
void health_close(Health *health);

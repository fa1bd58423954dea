/* One line of the report: the same work done by us and by a peer, in turns. */
#pragma once

#include "tests/gpu_check/peer.h"
#include "tests/gpu_check/server.h"

typedef struct {
    Arena *arena;
    bool is_small; /* sizes that a CPU can stand in for a card at */
    Call call;
    Peer peer;
    Status no_peer; /* why we run alone */

    const char *title, *peer_name;
    Expected expected, peer_expected;
    double work, peer_work; /* of one run: bytes moved, or operations */
    const char *unit;       /* a thousand million of those each second */
    double goal;            /* our speed as a share of the peer's; 0 for none */
} Contest;

/* Each sets up its call, and its peer's work unless `no_peer` is set already. */
MUST_USE Status contest_row_sum(Contest *contest, Server *server);
MUST_USE Status contest_mse(Contest *contest, Server *server);
MUST_USE Status contest_generated_matmul(Contest *contest, Server *server);
MUST_USE Status contest_matmul(Contest *contest, Server *server);
MUST_USE Status contest_resnet_alone(Contest *contest, Server *server);
MUST_USE Status contest_resnet_batch(Contest *contest, Server *server);

/* Finds the ops that a model's nodes call. */
#pragma once

#include "daemon/functions/registry.h"

/* Gives a reference to `function` as it is with today's ops: those among the owner's uploads, then in
 * model_dir, then built in. With NOBODY for an owner it sees no upload. UNIMPLEMENTED names every op that is
 * missing. */
MUST_USE Status link_function(const Registry *registry, const Client *owner, const Function *function,
                              Function **out_linked);

/* After any change to the registry, uploaded models follow their ops. One that has lost an op stays as it
 * was, and is listed with the reason; but it stops working if its owner may no longer see an op that it
 * holds. */
void link_uploads_again(Registry *registry);

/* The op that this owner's models mean by the name, or NULL. It may have failed to load. */
const Listing *link_find_op(const Registry *registry, const Client *owner, const char *name);

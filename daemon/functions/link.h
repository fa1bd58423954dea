/* Finds the ops that a model's nodes call. */
#pragma once

#include "daemon/functions/registry.h"

/* Gives a reference to `function` as it is with today's ops: those among the owner's uploads, then in
 * model_dir, then built in. With NOBODY for an owner it sees no upload. UNIMPLEMENTED names every op that is
 * missing. */
MUST_USE Status link_function(const Registry *registry, const Client *owner, const Function *function,
                              Function **out_linked);

/* The same for an upload, which needs its owner's right to upload, and to send any kernels that it would run.
 */
MUST_USE Status link_upload(const Registry *registry, const Client *owner, const Function *function,
                            Function **out_linked);

/* After any change to ops or to rights, uploads follow them. A model that has lost an op stays as it was, and
 * is listed with the reason. Whatever needs a right that its owner has lost stops serving until that comes
 * back. */
void link_shelf(Registry *registry, Shelf *shelf);
void link_uploads_again(Registry *registry);

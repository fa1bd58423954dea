/* Unix users and groups. A look-up may wait for a directory service, so none is for the loop's thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/arena.h"

typedef LIST(id_t) AccountIds;

/* A number stands for itself, whether or not it has a name. */
bool account_find_user(const char *name, id_t *out_user);
bool account_find_group(const char *name, id_t *out_group);

/* Gives the user's name, or else its number, and adds the groups that list it to `groups`, if any. */
const char *account_describe(Arena *arena, id_t user, AccountIds *groups);

bool account_ids_have(AccountIds ids, id_t id);

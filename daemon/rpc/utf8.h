/* Clients reject a reply whose text is not UTF-8, and ours quotes files that may hold anything. */
#pragma once

#include "common/arena.h"

/* A status message much longer than this overflows a client's limit on metadata, and is lost. */
enum { MAX_MESSAGE_BYTES = 2048 };

/* A copy with "?" for each byte that is not part of a valid character. If it is longer than
 * MAX_MESSAGE_BYTES, it is cut between two characters and ends in "...". */
char *utf8_for_reply(Arena *arena, const char *text);

/* A model's configuration as JSON, which a request to load it may give. */
#pragma once

#include "common/bytes.h"

/* Spells it as config.pbtxt would, so that one reader judges both. */
MUST_USE Status config_text_from_json(Arena *arena, const char *json, Bytes *out_text);

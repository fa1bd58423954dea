/* Protocol messages as the JSON that Triton reads and writes: fields under their own names, integers as
 * numbers, enumerations by name, maps as objects, and a parameter as its bare value. Bytes are left out. Any
 * thread may call these. */
#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"

/* Tensors' data aside, no request's JSON is longer. Jansson's tree can take 100 times as much. */
enum { MAX_JSON_BYTES = 1 << 20 };

/* The text must hold an object. The caller has a reference to it. */
MUST_USE Status triton_json_parse(const char *text, size_t size, json_t **out_object);

/* Sets fields of a fresh message, from `arena`. Keys that it lacks, and null values, are passed over. */
MUST_USE Status triton_json_read(Arena *arena, json_t *object, ProtobufCMessage *message);

/* A new reference. */
json_t *triton_json_write(const ProtobufCMessage *message);

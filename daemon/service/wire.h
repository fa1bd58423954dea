/* Builds responses in a call's arena. protobuf-c's fields are not const, though packing only reads them. */
#pragma once

#include <stdbool.h>

#include "common/arena.h"
#include "common/tensor.h"
#include "daemon/rpc/utf8.h"
#include "proto/inference.pb-c.h"

void *wire_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* An array of pointers to `count` fresh messages, as a repeated field wants. */
void *wire_messages(Arena *arena, const ProtobufCMessageDescriptor *descriptor, size_t count);

/* Sets a repeated field of `message` to that many fresh messages. */
#define WIRE_REPEAT(arena, message, field, descriptor, count) \
    ((message)->n_##field = (size_t)(count),                  \
     (message)->field = wire_messages(arena, descriptor, (size_t)(count)))

/* For text that is ours or came in the request. Text from a file goes through `utf8_for_reply`. */
static inline char *wire_text(const char *text)
{
    return (char *)text;
}

/* "" for OK. */
char *wire_reason(Arena *arena, Status status);

void wire_set_string(Arena *arena, Inference__InferParameterEntry *entry, const char *key, const char *value);
void wire_set_integer(Arena *arena, Inference__InferParameterEntry *entry, const char *key, int64_t value);
void wire_set_double(Arena *arena, Inference__InferParameterEntry *entry, const char *key, double value);
void wire_set_bool(Arena *arena, Inference__InferParameterEntry *entry, const char *key, bool value);

/* Checks a type and a shape from a request, and sets those of the tensor. */
MUST_USE Status wire_read_type(const char *datatype, const int64_t *shape, size_t rank, Tensor *tensor);

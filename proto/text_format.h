/* Protobuf's text format, read into protobuf-c's structs. It touches no file, and any bytes are safe. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/bytes.h"

enum { TEXT_FORMAT_MAX_BYTES = 1 << 20 };

typedef struct {
    void *message;
    LIST(const char *) skipped; /* the first distinct paths, such as "input.optional", that the type lacks */
} TextMessage;

/* The result lives in `arena`. An error starts with FILE:LINE. The type must be proto3's, with at most 64
 * fields in a message, and no floats, bytes or uint64. */
MUST_USE Status text_format_read(Arena *arena, const char *file_name, Bytes text,
                                 const ProtobufCMessageDescriptor *type, TextMessage *out_message);

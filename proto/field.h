/* The fields of a protobuf message, read where they lie, with no schema. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

enum { WIRE_TYPE_BITS = 3 };

typedef struct {
    const char *at, *end;
} FieldReader;

typedef struct {
    uint32_t number;
    ProtobufCWireType wire_type;
    FieldReader whole, contents;
} Field;

size_t field_reader_size(FieldReader reader);

/* False if what comes next is damaged or cut short. */
bool field_read(FieldReader *reader, Field *out_field);

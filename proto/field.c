#include "proto/field.h"

size_t field_reader_size(FieldReader reader)
{
    return (size_t)(reader.end - reader.at);
}

static bool read_varint(FieldReader *reader, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = (uint8_t)*reader->at++;
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool read_contents_size(FieldReader *reader, ProtobufCWireType wire_type, uint64_t *out_size)
{
    uint64_t skipped = 0;
    *out_size = 0;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return read_varint(reader, &skipped);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: return read_varint(reader, out_size);
    case PROTOBUF_C_WIRE_TYPE_32BIT: *out_size = sizeof(uint32_t); return true;
    case PROTOBUF_C_WIRE_TYPE_64BIT: *out_size = sizeof(uint64_t); return true;
    }
    return false;
}

bool field_read(FieldReader *reader, Field *out_field)
{
    const char *start = reader->at;
    uint64_t tag = 0, size = 0;
    if (!read_varint(reader, &tag) || tag > UINT32_MAX || tag >> WIRE_TYPE_BITS == 0)
        return false;
    ProtobufCWireType wire_type = tag % (1 << WIRE_TYPE_BITS);
    if (!read_contents_size(reader, wire_type, &size) || size > field_reader_size(*reader))
        return false;
    const char *end = reader->at + size;
    *out_field = (Field){(uint32_t)tag >> WIRE_TYPE_BITS, wire_type, {start, end}, {reader->at, end}};
    reader->at = end;
    return true;
}

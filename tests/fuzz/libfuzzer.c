/* libFuzzer's entry points. Changing a message's bytes mostly breaks the lengths around them, so most
 * mutations of a message change one field at some depth, and write those lengths again. */
#include <string.h>

#include "proto/onnx.pb-c.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_SIZED = 2, WIRE_32 = 5 };
enum { MAX_DEPTH = 16, ROOM_TO_GROW = 32 };

typedef struct {
    uint64_t tag;
    Bytes payload;
} Field;

typedef LIST(Field) Fields;

typedef struct {
    Arena arena;
    Dice dice;
} Mutator;

static uint64_t get_varint(ByteReader *reader)
{
    uint64_t value = 0;
    for (int shift = 0; reader->rest.size && shift < 64; shift += 7) {
        const uint8_t *next = reader->rest.data;
        reader->rest = (Bytes){next + 1, reader->rest.size - 1};
        value |= (uint64_t)(*next & 0x7f) << shift;
        if (*next < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

static void put_varint(Text *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_append(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    text_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static size_t payload_size(ByteReader *reader, int wire_type)
{
    if (wire_type != WIRE_VARINT)
        return wire_type == WIRE_SIZED ? get_varint(reader) : wire_type == WIRE_64 ? 8 : 4;
    ByteReader ahead = *reader;
    get_varint(&ahead);
    return reader->rest.size - ahead.rest.size;
}

/* What follows a broken field is dropped. */
static Fields split_fields(Arena *arena, Bytes message)
{
    Fields fields = {0};
    for (ByteReader reader = {.rest = message}; reader.rest.size;) {
        uint64_t tag = get_varint(&reader);
        size_t size = payload_size(&reader, (int)(tag & 7));
        if (reader.failed || size > reader.rest.size)
            break;
        LIST_PUSH(arena, fields, (Field){tag, {reader.rest.data, size}});
        reader.rest = (Bytes){(const char *)reader.rest.data + size, reader.rest.size - size};
    }
    return fields;
}

static Bytes join_fields(Arena *arena, Fields fields)
{
    Text out = {.arena = arena};
    FOR_EACH (field, fields) {
        put_varint(&out, field->tag);
        if ((field->tag & 7) == WIRE_SIZED)
            put_varint(&out, field->payload.size);
        text_append(&out, field->payload.data, field->payload.size);
    }
    return bytes_of_text(&out);
}

/* Small, or next to a power of two; and of either sign. */
static uint64_t pick_integer(Dice *dice)
{
    static const int powers[] = {8, 16, 31, 32, 40, 62, 63};
    uint64_t value = (uint64_t)dice_roll(dice, dice_roll(dice, 2) ? 4 : 24);
    if (dice_roll(dice, 3) == 0)
        value = (UINT64_C(1) << powers[dice_roll(dice, COUNT_OF(powers))]) - (uint64_t)dice_roll(dice, 2);
    return dice_roll(dice, 4) ? value : ~value + 1;
}

static Bytes mutate_bytes(Mutator *mutator, Bytes bytes, size_t max_size)
{
    uint8_t *copy = arena_alloc(&mutator->arena, max_size);
    if (bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    return (Bytes){copy, LLVMFuzzerMutate(copy, bytes.size, max_size)};
}

/* A tensor's raw data must keep its size, and often holds a shape or axes. */
static Bytes mutate_element(Mutator *mutator, Bytes data)
{
    uint64_t *elements = arena_copy(&mutator->arena, data.data, data.size);
    elements[dice_roll(&mutator->dice, (int)(data.size / sizeof *elements))] = pick_integer(&mutator->dice);
    return (Bytes){elements, data.size};
}

/* A Span stands for bytes that stay in the file. */
static bool holds_message(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_MESSAGE && field->descriptor != &onnx__span__descriptor;
}

static int wire_type_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT: return WIRE_32;
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_FIXED64: return WIRE_64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return WIRE_SIZED;
    default: return WIRE_VARINT;
    }
}

static Bytes mutate_message(Mutator *mutator, const ProtobufCMessageDescriptor *type, Bytes message,
                            int depth);

static void mutate_field(Mutator *mutator, const ProtobufCFieldDescriptor *declared, Field *field, int depth)
{
    int wire_type = (int)(field->tag & 7);
    size_t size = wire_type == WIRE_32 ? 4 : wire_type == WIRE_64 ? 8 : field->payload.size + ROOM_TO_GROW;
    if (wire_type == WIRE_VARINT) {
        Text number = {.arena = &mutator->arena};
        put_varint(&number, pick_integer(&mutator->dice));
        field->payload = bytes_of_text(&number);
    } else if (wire_type == WIRE_SIZED && holds_message(declared) && depth < MAX_DEPTH) {
        field->payload = mutate_message(mutator, declared->descriptor, field->payload, depth + 1);
    } else if (declared->type != PROTOBUF_C_TYPE_STRING && field->payload.size >= sizeof(uint64_t) &&
               dice_roll(&mutator->dice, 4)) {
        field->payload = mutate_element(mutator, field->payload);
    } else {
        field->payload = mutate_bytes(mutator, field->payload, size);
        if (wire_type != WIRE_SIZED)
            field->payload.size = size;
    }
}

/* It adds, repeats, drops or changes a field. */
static Bytes mutate_message(Mutator *mutator, const ProtobufCMessageDescriptor *type, Bytes message,
                            int depth)
{
    Dice *dice = &mutator->dice;
    Fields fields = split_fields(&mutator->arena, message);
    int action = fields.count ? dice_roll(dice, 24) : 0,
        place = fields.count ? dice_roll(dice, fields.count) : 0;
    if (action == 0 && type->n_fields) {
        const ProtobufCFieldDescriptor *added = &type->fields[dice_roll(dice, (int)type->n_fields)];
        Field field = {.tag = (uint64_t)added->id << 3 | (uint64_t)wire_type_of(added)};
        mutate_field(mutator, added, &field, depth);
        LIST_PUSH(&mutator->arena, fields, field);
    } else if (action == 1) {
        LIST_PUSH(&mutator->arena, fields, fields.items[place]);
    } else if (action == 2) {
        memmove(&fields.items[place], &fields.items[place + 1],
                (size_t)(--fields.count - place) * sizeof(Field));
    } else {
        for (int i = 0; i < fields.count; i++) {
            Field *field = &fields.items[(place + i) % fields.count];
            const ProtobufCFieldDescriptor *declared =
                protobuf_c_message_descriptor_get_field(type, (unsigned)(field->tag >> 3));
            if (declared) {
                mutate_field(mutator, declared, field, depth);
                break;
            }
        }
    }
    return join_fields(&mutator->arena, fields);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    Mutator mutator = {.dice = {seed}};
    if (!fuzz_target.message || dice_roll(&mutator.dice, 8) == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    Bytes mutated = mutate_message(&mutator, fuzz_target.message, (Bytes){data, size}, 0);
    if (mutated.size && mutated.size <= max_size) {
        memcpy(data, mutated.data, mutated.size);
        size = mutated.size;
    }
    arena_free(&mutator.arena);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    status_free(fuzz_run((Bytes){data, size}));
    return 0;
}

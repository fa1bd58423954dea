/* docs/training.md gives the format. */
#include "daemon/training/checkpoint.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAGIC "computed checkpoint"

enum { VERSION = 1, MAX_TENSORS = 1 << 20 };

typedef union {
    double real;
    int64_t bits;
} RealBits;

/* ---- Writing ---- */

static void put_tensor(Text *out, const StateTensor *entry)
{
    const Tensor *tensor = &entry->tensor;
    bytes_put_integer(out, entry->role);
    bytes_put_string(out, tensor->name);
    bytes_put_integer(out, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes_put_integer(out, tensor->shape[axis]);
    bytes_put_blob(out, (Bytes){tensor->data, (size_t)tensor_bytes(tensor)});
}

void checkpoint_write(Text *out, const TrainingState *state)
{
    size_t start = out->length;
    text_append(out, MAGIC, sizeof MAGIC);
    bytes_put_integer(out, VERSION);
    bytes_put_string(out, state->optimizer);
    bytes_put_integer(out, state->steps);
    bytes_put_integer(out, state->updates);
    bytes_put_integer(out, (RealBits){.real = state->loss_scale}.bits);
    bytes_put_integer(out, state->steps_at_scale);
    bytes_put_blob(out, state->client_state);
    bytes_put_integer(out, state->tensors.count);
    FOR_EACH (entry, state->tensors)
        put_tensor(out, entry);
    bytes_put_hash(out, hash_bytes(out->data + start, out->length - start));
}

/* ---- Reading ---- */

static Status damaged(void)
{
    return status_error(STATUS_INVALID_ARGUMENT, "the checkpoint is cut short or damaged");
}

/* The version comes before the checksum, which a later format may keep elsewhere. */
static Status open_body(Bytes file, ByteReader *out_body)
{
    const char *bytes = file.data;
    if (file.size < sizeof MAGIC || memcmp(bytes, MAGIC, sizeof MAGIC) != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "not a checkpoint of computed");
    *out_body = (ByteReader){.rest = {bytes + sizeof MAGIC, file.size - sizeof MAGIC}};
    int64_t version = bytes_get_integer(out_body);
    if (version > VERSION)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "the checkpoint has format version %" PRId64
                            ", and this daemon reads up to %d; upgrade computed",
                            version, VERSION);
    if (version < 1 || out_body->rest.size < HASH_BYTES)
        return damaged();
    out_body->rest.size -= HASH_BYTES;
    Hash actual = hash_bytes(bytes, file.size - HASH_BYTES);
    return memcmp(actual.bytes, bytes + file.size - HASH_BYTES, HASH_BYTES) == 0 ? OK : damaged();
}

static bool get_tensor(ByteReader *reader, StateTensor *entry)
{
    Tensor *tensor = &entry->tensor;
    entry->role = (StateRole)bytes_get_index(reader, STATE_ROLE_COUNT);
    tensor->name = bytes_get_string(reader);
    tensor->type = DTYPE_F32;
    tensor->rank = bytes_get_index(reader, MAX_RANK + 1);
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = bytes_get_integer(reader);
    Bytes data = bytes_get_blob(reader);
    tensor->data = (void *)data.data;
    return !reader->failed && tensor->name && tensor_bytes(tensor) == (int64_t)data.size;
}

/* There is room for any number of further steps. */
static bool is_count(int64_t value)
{
    return value >= 0 && value < INT64_MAX / 2;
}

static bool get_counters(ByteReader *reader, TrainingState *state)
{
    state->steps = bytes_get_integer(reader);
    state->updates = bytes_get_integer(reader);
    state->loss_scale = (RealBits){.bits = bytes_get_integer(reader)}.real;
    state->steps_at_scale = bytes_get_integer(reader);
    return is_count(state->steps) && is_count(state->updates) && is_count(state->steps_at_scale) &&
           isfinite(state->loss_scale) && state->loss_scale > 0;
}

Status checkpoint_read(Arena *arena, Bytes file, TrainingState *out_state)
{
    ByteReader reader;
    TRY(open_body(file, &reader));
    *out_state = (TrainingState){.optimizer = bytes_get_string(&reader)};
    if (!out_state->optimizer || !get_counters(&reader, out_state))
        return damaged();
    out_state->client_state = bytes_get_blob(&reader);
    for (int left = bytes_get_index(&reader, MAX_TENSORS + 1); left > 0; left--) {
        StateTensor entry = {0};
        if (!get_tensor(&reader, &entry))
            return damaged();
        LIST_PUSH(arena, out_state->tensors, entry);
    }
    return bytes_finished(&reader) ? OK : damaged();
}

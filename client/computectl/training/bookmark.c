#include "client/computectl/training/bookmark.h"

#include <string.h>

#include "common/confined.h"
#include "common/file.h"
#include "proto/onnx_external.h"

/* A change to the shuffle needs a new version too. */
enum { VERSION = 1 };

#define FIELDS "{si so sI sI sI sI sI sf}"

/* ---- The model ---- */

static Status hash_external(const char *folder, const char *name, int64_t *total, Hash *hash)
{
    int file;
    int64_t size;
    TRY(confined_open(folder, name, &file, &size));
    *total += size;
    Arena arena = {0};
    Bytes contents = {"", 0};
    Status status = *total > INT32_MAX
                        ? status_error(STATUS_RESOURCE_EXHAUSTED,
                                       "a trained model is saved as one file, which cannot pass 2 GiB")
                        : file_read_open(&arena, file, name, INT32_MAX, &contents);
    *hash = hash_extend(*hash, contents.data, contents.size);
    arena_free(&arena);
    file_close(&file);
    return status;
}

static Status hash_model(Arena *arena, const char *path, Hash *out_hash)
{
    Bytes model;
    ExternalFiles externals;
    TRY(file_read(arena, path, INT32_MAX, &model));
    TRY(status_context(onnx_external_files(arena, model, &externals), "%s", path));
    *out_hash = hash_bytes(model.data, model.size);
    int64_t total = (int64_t)model.size;
    FOR_EACH (name, externals)
        TRY(status_context(hash_external(file_folder(arena, path), *name, &total, out_hash), "%s", path));
    return OK;
}

Status bookmark_hash_model(const char *path, Hash *out_hash)
{
    Arena arena = {0};
    Status status = hash_model(&arena, path, out_hash);
    arena_free(&arena);
    return status;
}

/* ---- The bookmark ---- */

/* The keys of settings are their options' names. */
static json_t *identity_to_json(const Identity *identity)
{
    const TrainOptions *options = identity->options;
    char model[HASH_HEX_SIZE], data[HASH_HEX_SIZE];
    hash_to_hex(identity->model, model);
    hash_to_hex(identity->data, data);
    return json_pack("{ss ss ss ss ss sI sI sf sf}", "model", model, "data", data, "optimizer",
                     options->optimizer, "loss", options->loss, "precision", options->precision, "batch",
                     (json_int_t)options->batch, "seed", (json_int_t)options->seed, "lr",
                     options->learning_rate, "momentum", options->momentum);
}

Bytes bookmark_write(Arena *arena, const Identity *identity, Position position)
{
    Totals totals = position.totals;
    json_t *bookmark = json_pack(FIELDS, "computectl_train", VERSION, "identity", identity_to_json(identity),
                                 "epochs", (json_int_t)position.epochs, "rows", (json_int_t)totals.rows,
                                 "labels", (json_int_t)totals.labels, "correct", (json_int_t)totals.correct,
                                 "skipped", (json_int_t)totals.skipped, "loss_sum", totals.loss_sum);
    size_t size = json_dumpb(bookmark, NULL, 0, JSON_COMPACT);
    char *text = arena_alloc(arena, size);
    json_dumpb(bookmark, text, size, JSON_COMPACT);
    json_decref(bookmark);
    return (Bytes){text, size};
}

static Status describe_difference(const char *key, const json_t *theirs)
{
    if (!strcmp(key, "model") || !strcmp(key, "data"))
        return status_error(STATUS_FAILED_PRECONDITION, "it was made with %s %s",
                            !strcmp(key, "model") ? "another" : "other", key);
    if (json_is_number(theirs))
        return status_error(STATUS_FAILED_PRECONDITION, "it was made with --%s %.15g", key,
                            json_number_value(theirs));
    return status_error(STATUS_FAILED_PRECONDITION, "it was made with --%s %s", key,
                        json_is_string(theirs) ? json_string_value(theirs) : "unset");
}

static Status check_identity(const json_t *theirs, const Identity *identity)
{
    json_t *ours = identity_to_json(identity), *value;
    const char *key;
    Status status = OK;
    json_object_foreach (ours, key, value) {
        if (!status && !json_equal(value, json_object_get(theirs, key)))
            status = describe_difference(key, json_object_get(theirs, key));
    }
    json_decref(ours);
    return status;
}

static Status read_fields(json_t *bookmark, const Identity *identity, Position *out_position)
{
    if (field_number(bookmark, "computectl_train") > VERSION)
        return status_error(STATUS_FAILED_PRECONDITION, "it needs a newer computectl");
    int version;
    json_t *theirs;
    json_int_t epochs, rows, labels, correct, skipped;
    double loss_sum;
    if (json_unpack(bookmark, FIELDS, "computectl_train", &version, "identity", &theirs, "epochs", &epochs,
                    "rows", &rows, "labels", &labels, "correct", &correct, "skipped", &skipped, "loss_sum",
                    &loss_sum) != 0 ||
        epochs < 0 || rows < 0)
        return status_error(STATUS_FAILED_PRECONDITION, "it was not made by `computectl train`");
    *out_position = (Position){epochs, {rows, labels, correct, skipped, loss_sum}};
    return check_identity(theirs, identity);
}

Status bookmark_read(Bytes bookmark, const Identity *identity, Position *out_position)
{
    json_t *parsed = json_loadb(bookmark.data, bookmark.size, 0, NULL);
    Status status = read_fields(parsed, identity, out_position);
    json_decref(parsed);
    return status;
}

#include "daemon/service/classes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/float_element.h"
#include "daemon/repository/batch_size.h"
#include "daemon/rpc/utf8.h"

enum { MOST_CLASSES = 1 << 20 };

#define TOP_BIT (UINT64_C(1) << 63)

typedef struct {
    uint64_t key; /* in the order of the scores, whatever their type */
    int64_t index;
} Candidate;

Classes classes_for(const Function *function, const char *output, int64_t count)
{
    return (Classes){model_labels(function->model, output), batch_size_shown(function) > 0, .count = count};
}

static int64_t count_rows(const Tensor *scores, const Classes *classes)
{
    return classes->is_batched && scores->rank > 0 ? scores->shape[0] : 1;
}

static int64_t row_length(const Tensor *scores, const Classes *classes)
{
    int64_t rows = count_rows(scores, classes);
    return rows ? tensor_count(scores) / rows : 0;
}

Status classes_measure(const Tensor *scores, Classes *classes)
{
    if (scores->type == DTYPE_BOOL)
        return status_error(STATUS_INVALID_ARGUMENT, "only numbers can be classified, and it is bool");
    int64_t rows = count_rows(scores, classes), length = row_length(scores, classes);
    if (classes->count > length)
        classes->count = length;
    if (rows * classes->count > MOST_CLASSES)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "a classification gives at most %d classes, and this one would give %" PRId64
                            "; ask for fewer, or for the tensor",
                            MOST_CLASSES, rows * classes->count);
    if (classes->is_batched && scores->rank > 0)
        classes->shape[classes->rank++] = rows;
    classes->shape[classes->rank++] = classes->count;
    return OK;
}

/* Widened to 64 bits, with its sign if it has one. */
static uint64_t integer_at(const Tensor *scores, int64_t index)
{
    int size = dtype_size(scores->type);
    uint64_t bits = 0, sign = dtype_kind(scores->type) == NUMBER_SIGNED ? UINT64_C(1) << (8 * size - 1) : 0;
    memcpy(&bits, (const char *)scores->data + index * size, (size_t)size);
    return (bits ^ sign) - sign;
}

static uint64_t key_at(const Tensor *scores, int64_t index)
{
    if (!dtype_is_float(scores->type))
        return integer_at(scores, index) ^ (dtype_kind(scores->type) == NUMBER_SIGNED ? TOP_BIT : 0);
    double value = float_element_at(scores->type, scores->data, index);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0 : value < 0 ? ~bits : bits | TOP_BIT;
}

static int compare_candidates(const void *a, const void *b)
{
    const Candidate *left = a, *right = b;
    if (left->key != right->key)
        return left->key > right->key ? -1 : 1;
    return (left->index > right->index) - (left->index < right->index);
}

/* `best` has room for twice `count`. Each time that it fills, the lower half goes, and raises the bar. */
static void find_best(const Tensor *scores, int64_t first, int64_t length, int64_t count, Candidate *best)
{
    int64_t held = 0;
    bool has_bar = false;
    for (int64_t index = 0; index < length; index++) {
        uint64_t key = key_at(scores, first + index);
        if (has_bar && key <= best[count - 1].key)
            continue;
        best[held++] = (Candidate){key, index};
        if (held == 2 * count) {
            qsort(best, (size_t)held, sizeof *best, compare_candidates);
            held = count;
            has_bar = true;
        }
    }
    qsort(best, (size_t)held, sizeof *best, compare_candidates);
}

static void append_class(Text *text, const Tensor *scores, int64_t first, int64_t index,
                         const Classes *classes)
{
    uint32_t length = 0;
    text_append(text, &length, sizeof length);
    size_t start = text->length;
    if (dtype_is_float(scores->type))
        text_format(text, "%f", float_element_at(scores->type, scores->data, first + index));
    else if (dtype_kind(scores->type) == NUMBER_SIGNED)
        text_format(text, "%" PRId64, (int64_t)integer_at(scores, first + index));
    else
        text_format(text, "%" PRIu64, integer_at(scores, first + index));
    text_format(text, ":%" PRId64, index);
    if (index < classes->labels.count && classes->labels.items[index][0])
        text_format(text, ":%s", utf8_for_reply(text->arena, classes->labels.items[index]));
    length = (uint32_t)(text->length - start);
    memcpy(text->data + start - sizeof length, &length, sizeof length);
}

void classes_choose(Arena *arena, const Tensor *scores, Classes *classes)
{
    if (classes->count == 0)
        return;
    Text text = {.arena = arena};
    Candidate *best = NEW_ARRAY(arena, Candidate, 2 * classes->count);
    int64_t length = row_length(scores, classes), total = tensor_count(scores);
    for (int64_t first = 0; first < total; first += length) {
        find_best(scores, first, length, classes->count, best);
        for (int64_t i = 0; i < classes->count; i++)
            append_class(&text, scores, first, best[i].index, classes);
    }
    classes->strings = bytes_of_text(&text);
}

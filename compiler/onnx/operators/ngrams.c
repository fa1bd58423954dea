/* TfIdfVectorizer. Each length of n-gram has a hash table, made while importing, in which every run of the
 * input's tokens is looked up. The columns that they give are then counted. */
#include <inttypes.h>

#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"

enum { MAX_GRAM_LENGTH = 32, MAX_COLUMNS = 1 << 26 };

static const uint64_t HASH_FACTOR = 0x9e3779b97f4a7c15;

/* The pool's n-grams of one length, and the column of the result for each. */
typedef struct {
    int length;
    int64_t count;
    const int64_t *tokens, *columns;
} Grams;

/* A row holds an n-gram and then its column; that of an empty row is the spare one, after the result's. */
typedef struct {
    Stage *rows;
    int bits;       /* of a hash */
    int64_t probes; /* the most rows that a search looks at */
} Table;

static Table make_table(Node *node, Grams grams, int64_t spare)
{
    Table table = {.bits = 1, .probes = 1};
    while (INT64_C(1) << table.bits < 2 * grams.count)
        table.bits++;
    int64_t size = INT64_C(1) << table.bits, width = grams.length + 1;
    int64_t *rows = NEW_ARRAY(node->arena, int64_t, size * width);
    for (int64_t row = 0; row < size; row++)
        rows[row * width + grams.length] = spare;
    for (int64_t gram = 0; gram < grams.count; gram++) {
        const int64_t *tokens = grams.tokens + gram * grams.length;
        uint64_t hash = 0;
        for (int i = 0; i < grams.length; i++)
            hash = (hash + (uint64_t)tokens[i]) * HASH_FACTOR;
        int64_t row = (int64_t)(hash >> (64 - table.bits)), probes = 1;
        for (; rows[row * width + grams.length] != spare; probes++)
            row = (row + 1) % size;
        for (int i = 0; i < grams.length; i++)
            rows[row * width + i] = tokens[i];
        rows[row * width + grams.length] = grams.columns[gram];
        table.probes = probes > table.probes ? probes : table.probes;
    }
    const char *name = arena_format(node->arena, "%s.table", node_name(node));
    table.rows = graph_constant(node->graph, &(Tensor){name, DTYPE_I64, 2, {size, width}, rows});
    return table;
}

static const Expr *search_table(const Node *node, Table table, const Expr *const *tokens, int length,
                                const Expr *probe, const Expr *spare)
{
    const Expr *hash = expr_integer(node->pool, DTYPE_U64, 0), *size = table.rows->shape[0];
    for (int i = 0; i < length; i++)
        hash = expr_mul_by(expr_add(hash, expr_cast(DTYPE_U64, tokens[i])), (int64_t)HASH_FACTOR);
    const Expr *home =
        expr_cast(DTYPE_I64, expr_binary(EXPR_SHIFT_RIGHT, hash, number_like(hash, 64 - table.bits)));
    const Expr *row = expr_mod(expr_add(expr_checked(home, size, false), probe), size);
    const Expr *matches = expr_bool(node->pool, true);
    for (int i = 0; i < length; i++)
        matches = expr_and(matches,
                           expr_equal(tokens[i], read_at(table.rows, TUPLE(row, expr_index(node->pool, i)))));
    return expr_select(matches, read_at(table.rows, TUPLE(row, expr_index(node->pool, length))), spare);
}

/* The column for each row of the input, and each gap and start of a run. */
static Status find_columns(Node *node, Grams grams, const Expr *spare, Stage **out_columns)
{
    Stage *input = node->inputs[0];
    const Expr *length = input->shape[input->rank - 1];
    const Expr *skips =
        expr_index(node->pool, grams.length > 1 ? node_integer(node, "max_skip_count", 0) : 0);
    Tuple rows = tuple_part(shape_of(input), 0, input->rank - 1);
    Tuple runs = TUPLE(expr_add_by(node_less(node, skips, length) ? skips : length, 1), length);
    Table table = make_table(node, grams, graph_value(spare));

    Stage *columns = node_helper(node, "columns", DTYPE_I64, tuple_join(rows, runs));
    const Expr *step = expr_add_by(columns->axes[rows.count], 1), *place = NULL, *tokens[MAX_GRAM_LENGTH];
    for (int i = 0; i < grams.length; i++) {
        place = expr_add(columns->axes[rows.count + 1], expr_mul_by(step, i));
        Tuple position = tuple_join(tuple_part(axes_of(columns), 0, rows.count), TUPLE(place));
        tokens[i] = expr_cast(DTYPE_I64, read_at(input, position));
    }
    Tuple probe = node_reduction_vars(node, TUPLE(expr_index(node->pool, table.probes)));
    const Expr *column = search_table(node, table, tokens, grams.length, probe.at[0], spare);
    node_define(node, columns,
                reduce_over(EXPR_MIN, expr_select(expr_less(place, length), column, spare), probe));
    return compose_reshape(node, out_columns, columns, "runs",
                           tuple_join(rows, TUPLE(tuple_product(node->pool, runs))));
}

/* Moves on to the n-grams that are one token longer. */
static Status next_grams(const Node *node, Grams *grams)
{
    const Onnx__Attribute *pool = node_attribute(node, "pool_int64s"),
                          *starts = node_attribute(node, "ngram_counts");
    const Onnx__Attribute *columns = node_attribute(node, "ngram_indexes");
    int length = grams->length + 1;
    int64_t size = (int64_t)pool->n_integers, begin = starts->integers[length - 1];
    int64_t end = (size_t)length < starts->n_integers ? starts->integers[length] : size;
    if (begin < 0 || begin > end || end > size || (end - begin) % length != 0)
        return node_invalid("ngram_counts does not divide the pool into whole %d-grams", length);
    const int64_t *first_column = length == 1 ? columns->integers : grams->columns + grams->count;
    *grams = (Grams){length, (end - begin) / length, pool->integers + begin, first_column};
    if (grams->count > columns->integers + columns->n_integers - first_column)
        return node_invalid("ngram_indexes needs a number for each n-gram");
    return OK;
}

static Status count_grams(Node *node, const Expr *spare, Stage **out_counts)
{
    const Stage *input = node->inputs[0];
    Tuple shape = tuple_with(shape_of(input), input->rank - 1, expr_add_by(spare, 1));
    Stage *counts =
        node_define(node, node_helper(node, "zeros", DTYPE_I32, shape), expr_index(node->pool, 0));
    for (Grams grams = {0}; (size_t)grams.length < node_attribute(node, "ngram_counts")->n_integers;) {
        TRY(next_grams(node, &grams));
        if (grams.count == 0 || grams.length < node_integer(node, "min_gram_length", 0) ||
            grams.length > node_integer(node, "max_gram_length", 0))
            continue;
        Stage *columns = NULL;
        TRY(find_columns(node, grams, spare, &columns));
        Stage *ones = node_define(node, node_helper(node, "ones", DTYPE_I32, shape_of(columns)),
                                  expr_index(node->pool, 1));
        TRY(compose(node, &counts, OPERANDS(counts, columns, ones),
                    "counts = ScatterElements axis=-1 reduction=add"));
    }
    *out_counts = counts;
    return OK;
}

static Status check_vectorizer(const Node *node, int64_t *out_width)
{
    static const char *const required[] = {"mode",           "min_gram_length", "max_gram_length",
                                           "max_skip_count", "ngram_counts",    "ngram_indexes",
                                           "pool_int64s"};
    for (int i = 0; i < COUNT_OF(required); i++)
        TRY(node_require(node, required[i]));
    if (node->inputs[0]->rank != 1)
        TRY(node_expect_rank(node->inputs[0], 2));
    if (node_integer(node, "max_skip_count", 0) < 0)
        return node_invalid("max_skip_count is negative");
    if (node_attribute(node, "ngram_counts")->n_integers > MAX_GRAM_LENGTH)
        return node_lacks("n-grams of more than %d tokens", MAX_GRAM_LENGTH);
    const Onnx__Attribute *columns = node_attribute(node, "ngram_indexes");
    *out_width = 0;
    for (size_t i = 0; i < columns->n_integers; i++) {
        if (columns->integers[i] < 0 || columns->integers[i] >= MAX_COLUMNS)
            return node_invalid("ngram_indexes: %" PRId64 " is out of range", columns->integers[i]);
        *out_width = columns->integers[i] < *out_width ? *out_width : columns->integers[i] + 1;
    }
    return *out_width > 0 ? OK : node_invalid("ngram_indexes is empty");
}

/* The attribute has a weight for each n-gram. */
static Status apply_weight(Node *node, const Expr *column, const Expr **value)
{
    const Onnx__Attribute *given = node_attribute(node, "weights"),
                          *columns = node_attribute(node, "ngram_indexes");
    if (!given || given->n_reals == 0)
        return OK;
    if (given->n_reals != columns->n_integers)
        return node_invalid("weights needs a number for each n-gram");
    int64_t width = graph_value(column->extent);
    float *by_column = NEW_ARRAY(node->arena, float, width);
    for (size_t i = 0; i < given->n_reals; i++)
        by_column[columns->integers[i]] = given->reals[i];
    for (size_t i = 0; i < given->n_reals; i++)
        if (by_column[columns->integers[i]] != given->reals[i])
            return node_lacks("n-grams that share a column but not a weight");
    const char *name = arena_format(node->arena, "%s.weights", node_name(node));
    Stage *weights = graph_constant(node->graph, &(Tensor){name, DTYPE_F32, 1, {width}, by_column});
    *value = expr_mul(*value, read_at(weights, TUPLE(column)));
    return OK;
}

static Status import_vectorizer(Node *node)
{
    int64_t width = 0;
    Stage *counts = NULL;
    TRY(check_vectorizer(node, &width));
    TRY(count_grams(node, expr_index(node->pool, width), &counts));
    int last = counts->rank - 1;
    Stage *result =
        node_output(node, 0, DTYPE_F32, tuple_with(shape_of(counts), last, expr_index(node->pool, width)));
    const Expr *value = expr_cast(DTYPE_F32, read_at(counts, axes_of(result)));
    if (node_says(node, "mode", "IDF"))
        value = expr_min(value, number_like(value, 1));
    if (!node_says(node, "mode", "TF"))
        TRY(apply_weight(node, result->axes[last], &value));
    node_define(node, result, value);
    return OK;
}

const Operator ngrams_operators[] = {
    {"TfIdfVectorizer", "i", import_vectorizer,
     .attributes =
         "mode:TF|IDF|TFIDF min_gram_length:int max_gram_length:int max_skip_count:int ngram_counts:ints "
         "ngram_indexes:ints pool_int64s:ints weights:floats"},
    {0},
};

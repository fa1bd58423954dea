/* Models are spelled byte by byte here, so that the expected file owes nothing to the code that writes it. */
#include "daemon/training/export.h"
#include "tests/unit/compiler/checks.h"

#define RAW(text) ((Bytes){text, sizeof(text) - 1})
#define JOIN(...) join((Bytes[]){__VA_ARGS__, {0}})

/* A tensor's shape [2], type and name, and fields that we do not know. */
#define F32_W                               \
    RAW("\x08\x02\x10\x01\x42\x01w\x62\x03" \
        "doc")
#define F16_W RAW("\x08\x02\x10\x0a\x42\x01w")
#define F32_KEPT RAW("\x08\x02\x10\x01\x42\x01k")
#define PRODUCER RAW("\x08\x08\x12\x02me")
#define METADATA RAW("\x72\x06\x0a\x01k\x12\x01v")

enum { GRAPH = 7, NODE = 1, ATTRIBUTE = 5, SUBGRAPH = 6, INITIALIZER = 5, SPARSE = 15 };
enum { FLOAT_DATA = 4, RAW_DATA = 9 };

static Arena arena;
static const Bytes OLD = {(const float[]){7, 8}, 8}, TRAINED = {(const float[]){1, -2}, 8};

static Bytes join(const Bytes *parts)
{
    Text text = {.arena = &arena};
    for (; parts->data; parts++)
        text_append(&text, parts->data, parts->size);
    return bytes_of_text(&text);
}

static Bytes field(int number, Bytes contents)
{
    assert_true(contents.size < 128);
    return JOIN({(uint8_t[]){(uint8_t)(number << 3 | 2), (uint8_t)contents.size}, 2}, contents);
}

static Bytes model(Bytes graph)
{
    return JOIN(PRODUCER, field(GRAPH, graph), METADATA);
}

static Bytes initializer(Bytes heading, int storage, Bytes elements)
{
    return field(INITIALIZER, JOIN(heading, field(storage, elements)));
}

static Status export_weight(Bytes file, const char *name, int64_t size, Text *out)
{
    StateTensor tensors[] = {{STATE_FIRST_MOMENT, {name, DTYPE_F32, 1, {size}, (void *)OLD.data}},
                             {STATE_WEIGHT, {name, DTYPE_F32, 1, {size}, (void *)TRAINED.data}}};
    *out = (Text){.arena = &arena};
    return export_model(out, file, &(TrainingState){.tensors = {tensors, 2, 2}});
}

static void assert_exports(Bytes graph, Bytes expected_graph)
{
    Text out;
    Bytes expected = model(expected_graph);
    assert_ok(export_weight(model(graph), "w", 2, &out));
    assert_int_equal(out.length, expected.size);
    assert_memory_equal(out.data, expected.data, expected.size);
}

TEST(only_the_weights_change)
{
    Bytes inner = field(NODE, field(ATTRIBUTE, field(SUBGRAPH, initializer(F32_W, RAW_DATA, OLD))));
    Bytes others = JOIN(inner, initializer(F32_KEPT, FLOAT_DATA, OLD));
    Bytes expected = JOIN(others, initializer(F32_W, RAW_DATA, TRAINED));
    assert_exports(JOIN(others, initializer(F32_W, RAW_DATA, OLD)), expected);
    assert_exports(JOIN(others, initializer(F32_W, FLOAT_DATA, OLD)), expected);
}

TEST(a_weight_keeps_its_type)
{
    assert_exports(initializer(F16_W, RAW_DATA, RAW("....")),
                   initializer(F16_W, RAW_DATA, RAW("\x00\x3c\x00\xc0")));
}

TEST(a_sparse_weight_becomes_dense)
{
    Bytes values = JOIN(RAW("\x08\x01\x10\x01\x42\x01w"), field(RAW_DATA, RAW("....")));
    assert_exports(field(SPARSE, JOIN(field(1, values), RAW("\x18\x02"))),
                   initializer(RAW("\x08\x02\x10\x01\x42\x01w"), RAW_DATA, TRAINED));
}

TEST(a_state_of_another_model_is_refused)
{
    Text out;
    Bytes file = model(initializer(F32_W, RAW_DATA, OLD));
    assert_fails(export_weight(file, "v", 2, &out), STATUS_INVALID_ARGUMENT, "no initializer \"v\"");
    assert_fails(export_weight(file, "w", 1, &out), STATUS_INVALID_ARGUMENT, "\"w\": it was trained with");
    assert_fails(export_weight((Bytes){file.data, file.size - 1}, "w", 2, &out), STATUS_INVALID_ARGUMENT,
                 "cut short");
    assert_int_equal(out.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_weights_change),
        cmocka_unit_test(a_weight_keeps_its_type),
        cmocka_unit_test(a_sparse_weight_becomes_dense),
        cmocka_unit_test(a_state_of_another_model_is_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}

/* The ONNX front end on files written field by field, which no exporter would produce. Operators' results are
 * tested in tests/integration/test_operators.py. */
#include "tests/unit/compiler/checks.h"

#include "compiler/onnx/onnx.h"
#include "tests/unit/compiler/onnx_writer.h"

enum { TYPE_F32 = 1, TYPE_I8 = 3, TYPE_STRING = 8 };

static Arena arena;
static const float weights[] = {1.5F, -2.0F};

static Text joined(const Text *parts, int count)
{
    Text whole = {.arena = &arena};
    for (int i = 0; i < count; i++)
        text_append(&whole, text_string(&parts[i]), parts[i].length);
    return whole;
}

#define JOIN(...) joined((Text[]){__VA_ARGS__}, COUNT_OF(((Text[]){__VA_ARGS__})))

static Text number(int field, int64_t value)
{
    Text text = {.arena = &arena};
    onnx_put_number(&text, field, value);
    return text;
}

static Text bytes(int field, const void *data, size_t size)
{
    Text text = {.arena = &arena};
    onnx_put_bytes(&text, field, data, size);
    return text;
}

static Text string(int field, const char *text)
{
    return bytes(field, text, strlen(text));
}

static Text message(int field, Text contents)
{
    return bytes(field, text_string(&contents), contents.length);
}

static Text node(const char *op_type, const char *input, const char *output)
{
    return message(GRAPH_NODE, JOIN(string(NODE_OPERATOR, op_type), string(NODE_INPUT, input),
                                    string(NODE_OUTPUT, output)));
}

/* An input "x" of f32, at any rank. */
static Text input(void)
{
    return message(GRAPH_INPUT,
                   JOIN(string(VALUE_NAME, "x"), message(VALUE_TYPE, message(1, number(1, TYPE_F32)))));
}

/* An initializer "y" of one axis. */
static Text initializer(int type, int64_t size, Text elements)
{
    return message(GRAPH_INITIALIZER, JOIN(string(TENSOR_NAME, "y"), number(TENSOR_TYPE, type),
                                           number(TENSOR_DIM, size), elements));
}

/* A model whose output is "y". */
static SourceFile model_at(int opset, Text graph)
{
    Text output = message(GRAPH_OUTPUT, string(VALUE_NAME, "y"));
    Text file =
        JOIN(message(MODEL_GRAPH, JOIN(graph, output)), message(MODEL_OPSET, number(OPSET_VERSION, opset)));
    return (SourceFile){"m.onnx", file.data, file.length};
}

static SourceFile model(Text graph)
{
    return model_at(17, graph);
}

static Status describe(SourceFile file)
{
    Signature signature;
    return onnx_describe(&arena, file, &signature);
}

static Graph *import(SourceFile file, const Tensor *inputs, int input_count)
{
    Graph *graph = graph_new(&arena, "m");
    assert_ok(onnx_import(graph, &(FunctionCall){.file = file, .inputs = inputs, .input_count = input_count},
                          &(OpSchedules){0}, &(Part){0}));
    return graph;
}

static const void *output_data(SourceFile file)
{
    return import(file, NULL, 0)->outputs.items[0].stage->data;
}

TEST(weights_stay_in_the_file)
{
    const int fields[] = {TENSOR_RAW, TENSOR_FLOATS};
    for (int i = 0; i < COUNT_OF(fields); i++) {
        SourceFile file = model(initializer(TYPE_F32, 2, bytes(fields[i], weights, sizeof weights)));
        assert_ptr_equal(output_data(file), memmem(file.bytes, file.size, weights, sizeof weights));
    }
}

TEST(weights_in_pieces_are_joined)
{
    Text pieces =
        JOIN(bytes(TENSOR_FLOATS, weights, sizeof(float)), bytes(TENSOR_FLOATS, weights + 1, sizeof(float)));
    assert_memory_equal(output_data(model(initializer(TYPE_F32, 2, pieces))), weights, sizeof weights);
}

TEST(varints_are_narrowed_to_their_type)
{
    const int8_t expected[] = {-3, 100};
    Text elements = JOIN(number(TENSOR_INT32S, -3), number(TENSOR_INT32S, 100));
    assert_memory_equal(output_data(model(initializer(TYPE_I8, 2, elements))), expected, sizeof expected);
}

TEST(weights_must_fill_their_shape)
{
    Text elements = bytes(TENSOR_RAW, weights, sizeof weights);
    assert_fails(describe(model(initializer(TYPE_F32, 3, elements))), STATUS_INVALID_ARGUMENT,
                 "initializer \"y\": f32[3] needs 12 bytes, but the file holds 8");
    assert_fails(describe(model(initializer(TYPE_F32, -2, elements))), STATUS_INVALID_ARGUMENT, "negative");
    assert_fails(describe(model(initializer(TYPE_F32, (INT64_C(1) << 62) + 2, elements))),
                 STATUS_INVALID_ARGUMENT, "too large");
}

TEST(a_file_cut_anywhere_is_invalid)
{
    SourceFile file = model(JOIN(input(), node("Relu", "x", "y")));
    assert_ok(describe(file));
    while (file.size-- > 0)
        assert_fails(describe(file), STATUS_INVALID_ARGUMENT, "m.onnx");
}

TEST(nesting_is_bounded)
{
    Text graph = input();
    for (int depth = 0; depth < 500; depth++)
        graph = message(GRAPH_NODE, message(NODE_ATTRIBUTE, message(ATTRIBUTE_GRAPH, graph)));
    assert_fails(describe(model(graph)), STATUS_INVALID_ARGUMENT, "nested too deeply");
}

TEST(memory_is_bounded)
{
    Text nodes = string(GRAPH_NODE, "");
    while (nodes.length < 1 << 20)
        nodes = JOIN(nodes, nodes);
    assert_fails(describe(model(nodes)), STATUS_RESOURCE_EXHAUSTED, "too many parts");
}

TEST(each_value_is_defined_once_before_it_is_read)
{
    assert_fails(describe(model(node("Relu", "x", "y"))), STATUS_INVALID_ARGUMENT,
                 "node \"y\" (Relu): nothing defines \"x\"");
    assert_fails(describe(model(node("Relu", "y", "y"))), STATUS_INVALID_ARGUMENT, "read before it is made");
    assert_fails(describe(model(JOIN(input(), node("Relu", "x", "y"), node("Abs", "x", "y")))),
                 STATUS_INVALID_ARGUMENT, "\"y\" is defined twice");
    assert_fails(describe(model(input())), STATUS_INVALID_ARGUMENT, "nothing defines \"y\"");
}

TEST(a_node_needs_its_operands)
{
    assert_fails(describe(model(JOIN(input(), node("Add", "x", "y")))), STATUS_INVALID_ARGUMENT,
                 "input 1 is required");
}

TEST(a_name_cannot_hide_behind_a_nul)
{
    Text hidden = message(GRAPH_NODE, bytes(NODE_OPERATOR, "Relu\0x", 6));
    assert_fails(describe(model(hidden)), STATUS_INVALID_ARGUMENT, "NUL");
}

TEST(everything_that_we_lack_is_named_once)
{
    Text nodes = JOIN(node("Whirl", "x", "a"), node("Spin", "a", "b"), node("Whirl", "b", "c"));
    Text words = initializer(TYPE_STRING, 0, string(TENSOR_RAW, ""));
    assert_fails(describe(model(JOIN(input(), nodes, words))), STATUS_UNIMPLEMENTED,
                 "operator Whirl, operator Spin, tensors of strings");
    assert_fails(describe(model_at(99, JOIN(input(), node("Relu", "x", "y")))), STATUS_UNIMPLEMENTED,
                 "opset 99");
}

TEST(an_input_with_an_initializer_is_a_constant)
{
    Text listed = message(GRAPH_INPUT, string(VALUE_NAME, "y"));
    Signature signature;
    SourceFile file =
        model(JOIN(listed, initializer(TYPE_F32, 2, bytes(TENSOR_RAW, weights, sizeof weights))));
    assert_ok(onnx_describe(&arena, file, &signature));
    assert_int_equal(signature.inputs.count, 0);
}

TEST(arithmetic_on_sizes_needs_no_guards)
{
    SourceFile file = model(
        JOIN(input(), node("Flatten", "x", "f"), node("Shape", "f", "s"), node("ConstantOfShape", "s", "y")));
    Graph *graph = import(file, &(Tensor){.type = DTYPE_F32, .rank = 3, .shape = {2, 3, 4}}, 1);
    const Stage *x = graph->inputs.items[0], *y = graph->outputs.items[0].stage;
    assert_ptr_equal(y->shape[0], x->shape[0]);
    assert_ptr_equal(y->shape[1], expr_mul(x->shape[1], x->shape[2]));
    assert_int_equal(graph->guards.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_stay_in_the_file),
        cmocka_unit_test(weights_in_pieces_are_joined),
        cmocka_unit_test(varints_are_narrowed_to_their_type),
        cmocka_unit_test(weights_must_fill_their_shape),
        cmocka_unit_test(a_file_cut_anywhere_is_invalid),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(memory_is_bounded),
        cmocka_unit_test(each_value_is_defined_once_before_it_is_read),
        cmocka_unit_test(a_node_needs_its_operands),
        cmocka_unit_test(a_name_cannot_hide_behind_a_nul),
        cmocka_unit_test(everything_that_we_lack_is_named_once),
        cmocka_unit_test(an_input_with_an_initializer_is_a_constant),
        cmocka_unit_test(arithmetic_on_sizes_needs_no_guards),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}

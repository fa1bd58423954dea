/* Reading and printing schedule blocks. */
#include "tests/unit/compiler/checks.h"

#include "tests/unit/compiler/op_calls.h"

static Arena arena;

static Graph *graph_of_length(int length)
{
    FunctionCall call =
        call_of(&arena, "op f(x: f32[n]; wide = true) -> (y: f32[n]) { let m = 2 * n; y[i] = x[i] }",
                arena_format(&arena, "f32[%d]", length));
    Graph *graph;
    assert_ok(call_import(&arena, &call, &graph));
    return graph;
}

static ScheduleBlocks read_blocks(Graph *graph, const char *source, const char *target)
{
    SourceFile *file = NEW(&arena, SourceFile);
    *file = source_of(source);
    ScheduleBlocks blocks = {0};
    assert_ok(lang_read_schedules(graph, file, target, &blocks));
    return blocks;
}

static const char *block_string(const char *function, const ScheduleBlock *block)
{
    Text text = {.arena = &arena};
    schedule_block_print(&text, function, "cpu", block);
    return text_string(&text);
}

TEST(every_directive_prints_as_it_was_read)
{
    const char *source = "# from test.op:2\n"
                         "schedule \"my-model\".\"/layer1/Conv_output_0\" on cpu {\n"
                         "  split i by 6 into io, ii\n"
                         "  split_reduce k by 16777216 into ko, \"by\"\n"
                         "  fuse a, b, c into d\n"
                         "  reorder io, d, ii\n"
                         "  unroll ii\n"
                         "  vectorize \"0\"\n"
                         "  parallel io\n"
                         "  bind io to block.x\n"
                         "  inline\n"
                         "  compute_at \"a/b\".row\n"
                         "  compute_root\n"
                         "  layout x as n, c / 16, h, c % 16\n"
                         "  layout scalar as\n"
                         "  stage w at ko in shared double_buffered\n"
                         "  stage w at ii in local packed gathered\n"
                         "  prefetch x at io by 2\n"
                         "  tensorize i, j, k with mma\n"
                         "  rewrite winograd4\n"
                         "  call cublaslt\n"
                         "}\n";
    ScheduleBlocks blocks = read_blocks(graph_new(&arena, "my-model"), source, "cpu");
    assert_int_equal(blocks.count, 1);
    assert_string_equal(block_string("my-model", &blocks.items[0]), source);
}

TEST(any_name_is_read_back)
{
    char every_byte[256] = {0};
    for (int i = 1; i < 256; i++)
        every_byte[i - 1] = (char)i;
    const char *const names[] = {every_byte, "", "\"\"\"", "on", "inf", "1e5", "a.b", "\\x41", "# }"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Directive compute_at = {.kind = DIRECTIVE_COMPUTE_AT};
        LIST_PUSH(&arena, compute_at.names, names[i]);
        LIST_PUSH(&arena, compute_at.names, names[i]);
        ScheduleBlock block = {.stage = names[i], .directives = {&compute_at, 1, 1}};
        const char *printed = block_string(names[i], &block);
        assert_contains(printed, "# automatic\n");
        ScheduleBlocks blocks = read_blocks(graph_new(&arena, names[i]), printed, "cpu");
        assert_int_equal(blocks.count, 1);
        assert_string_equal(blocks.items[0].stage, names[i]);
        assert_string_equal(blocks.items[0].directives.items[0].names.items[1], names[i]);
    }
}

TEST(blocks_are_chosen_by_function_and_target)
{
    const char *source = "schedule f.a on cpu {}\nschedule g.b on cpu when unknown > 1 {}\n"
                         "schedule f.c on gpu {}\nschedule f.d on cuda {}";
    assert_int_equal(read_blocks(graph_of_length(4), source, "cpu").count, 1);
    assert_int_equal(read_blocks(graph_of_length(4), source, "cuda").count, 2);
    assert_string_equal(read_blocks(graph_of_length(4), source, "opencl").items[0].stage, "c");
}

TEST(when_is_decided_and_guarded)
{
    const char *source = "schedule f.y on cpu when wide && m >= 16 { vectorize i }";
    for (int length = 7; length <= 8; length++) {
        Graph *graph = graph_of_length(length);
        assert_int_equal(read_blocks(graph, source, "cpu").count, length == 8);
        const Expr *is_long = expr_less_equal(expr_index(graph->pool, 8), graph->inputs.items[0]->shape[0]);
        assert_true(graph_prove(graph, length == 8 ? is_long : expr_not(is_long), NULL, 0));
    }
}

TEST(a_file_may_hold_a_large_network)
{
    enum { BLOCKS = 20000 };
    Text source = {.arena = &arena};
    for (int i = 0; i < BLOCKS; i++)
        text_format(&source, "schedule f.t%d on cpu {\n  split i by 4 into a, b\n  vectorize b\n}\n", i);
    assert_int_equal(read_blocks(graph_new(&arena, "f"), text_string(&source), "cpu").count, BLOCKS);
}

TEST(bad_blocks_are_located)
{
    static const char *const refusals[][2] = {
        {"f.y on tpu {}", "1:17: expected a target"},
        {"f on cpu {}", "expected \".\""},
        {"f.y on cpu when size > 1 {}", "no size, attribute or index is called \"size\""},
        {"f.y on cpu when n {}", "a condition must be bool"},
        {"f.y on cpu when x[0] > 1 {}", "only a tensor's definition"},
        {"f.y on cpu {\n vectorise i }", "2:2: expected one of the directives split, "},
        {"f.y on cpu { split i by 0 into a, b }", "a whole number from 1 to"},
        {"f.y on cpu { split i by 16777217 into a, b }", "a whole number from 1 to"},
        {"f.y on cpu { split i by 2 into a }", "expected \",\""},
        {"f.y on cpu { fuse i into a }", "expected \",\""},
        {"f.y on cpu { unroll i, j }", "expected the end of the line"},
        {"f.y on gpu { bind i to block.w }", "expected \"x\", \"y\" or \"z\""},
        {"f.y on gpu { stage x at i in global }", "expected \"local\" or \"shared\""},
        {"f.\"y on cpu {\n}", "no closing quote"},
        {"f.\"\\x00\" on cpu {}", "the escapes are"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        SourceFile file = source_of(arena_format(&arena, "schedule %s", refusals[i][0]));
        assert_fails(lang_read_schedules(graph_of_length(4), &file, "cpu", &(ScheduleBlocks){0}),
                     STATUS_INVALID_ARGUMENT, refusals[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_directive_prints_as_it_was_read),
        cmocka_unit_test(any_name_is_read_back),
        cmocka_unit_test(blocks_are_chosen_by_function_and_target),
        cmocka_unit_test(when_is_decided_and_guarded),
        cmocka_unit_test(a_file_may_hold_a_large_network),
        cmocka_unit_test(bad_blocks_are_located),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}

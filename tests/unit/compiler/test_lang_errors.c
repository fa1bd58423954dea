/* Bad source and bad calls are refused, with a place and a cause. */
#include "tests/unit/compiler/checks.h"

#include "compiler/lang/syntax.h"
#include "tests/unit/compiler/op_calls.h"

static Arena arena;

static Status describe(const char *source)
{
    Signatures signatures;
    return lang_describe(&arena, source_of(source), &signatures);
}

static Status import(const char *source, const char *arguments)
{
    FunctionCall call = call_of(&arena, source, arguments);
    Graph *graph;
    return call_import(&arena, &call, &graph);
}

/* The body starts on line 2. */
static const char *with_body(const char *body)
{
    return arena_format(&arena, "op f(x: f32[n]) -> (y: f32[n]) {\n%s\n}\n", body);
}

static const char *repeated(const char *before, const char *text, int count, const char *after)
{
    Text all = {.arena = &arena};
    text_format(&all, "%s", before);
    for (int i = 0; i < count; i++)
        text_format(&all, text, i, i + 1);
    text_format(&all, "%s", after);
    return text_string(&all);
}

typedef struct {
    const char *source, *message;
} Refusal;

TEST(an_error_shows_the_line_and_a_caret)
{
    Status status = describe("\xef\xbb\xbfop f(x: f32[n]) -> (y: f32[n]) {\r\n\ty[i] = x[i] +* 2\r\n}");
    assert_string_equal(status_message(status), "test.op:2:15: expected a value, found \"*\"\n"
                                                "\ty[i] = x[i] +* 2\n"
                                                "\t             ^");
    status_free(status);
    assert_fails(describe("\xef\xbb\xbf@"), STATUS_INVALID_ARGUMENT, "test.op:1:1: unexpected \"@\"\n@\n^");
    assert_fails(describe("```\nop f"), STATUS_INVALID_ARGUMENT, "test.op:1:1: found a Markdown code fence");
    assert_fails(describe("\xff\xfeo"), STATUS_INVALID_ARGUMENT, "UTF-16; save the file as UTF-8");
}

TEST(bad_bodies_are_refused_without_a_call)
{
    static const Refusal refusals[] = {
        {"y[i] = z[i]", "2:8: no tensor \"z\""},
        {"y[i] = y[i]", "2:8: no tensor \"y\" is defined before"},
        {"y[i] = x[i, i]", "2:8: \"x\" takes 1 index, not 2"},
        {"y[i, j] = 0", "2:1: \"y\" takes 1 index, not 2"},
        {"y[i] = x[j]", "2:10: no size, attribute or index is called \"j\""},
        {"y[i] = x", "2:8: \"x\" is a tensor"},
        {"y[i] = x[...]", "2:8: \"...\" must stand where"},
        {"y[i + 1] = 0", "2:5: expected an index"},
        {"y[n] = 0", "2:3: \"n\" is already a size"},
        {"y[i] = sum[i < n](x[i])", "2:12: \"i\" is already an index"},
        {"y[i] = sum[k < n](x[k]) + k", "2:27: no size"},
        {"y[i] = sum[k](x[k])", "2:12: \"k\" needs a range"},
        {"y[i] = mean[k < n](x[k])", "2:8: the reductions are"},
        {"y[i] = f32(argmax[u < n, v < n](x[u]))", "at most 1"},
        {"t[i] = 0", "2:3: \"i\" needs a range"},
        {"t[i < n, j < i] = 0", "2:14: no size"},
        {"x[i] = 0", "2:1: \"x\" is already defined"},
        {"", "1:21: no statement defines output \"y\""},
        {"let a = x[0]", "2:9: only a tensor's definition"},
        {"y[i] = x(i)", "2:8: \"x\" is a tensor, so its indices go in [ ]"},
        {"s[] = 1.0; y[i] = s", "[] after it"},
        {"// note", "found \"/\"; a comment starts with #"},
        {"y[i] = x[i] // 2", "already rounds down"},
        {"y[i] = x[i] ** 2", "pow(x, y)"},
        {"y[i] = x[i] ^ 2", "pow(x, y)"},
        {"y[i] += x[i]", "add with sum"},
        {"y[i] = x[i][i]", "one pair of brackets"},
        {"y[i] = i > 0 and i < 3 ? 1 : 0", "write &&"},
        {"y[i] = 1 if i > 0 else 0", "a choice is"},
        {"y[i] = sum[k in n](x[k])", "a range is written"},
        {"# a line may end in CR\ry[i] = z[i]", "3:8: no tensor \"z\""},
        {"y = 0", "2:1: a statement is"},
        {"y[i] = 0 0", "2:10: expected the end of the line"},
        {"y[i] = x[i] +\n1", "2:14: expected a value, found the end of the line"},
        {"y[i] = (x[i]", "3:1: expected \")\""},
        {"y[i] = relu(x[i])", "2:8: no function or type is called \"relu\""},
        {"y[i] = max(x[i])", "max takes 2 operands, not 1"},
        {"y[i] = pad(x[i] + 1, 0)", "pad takes a read"},
        {"y[i] = lowest(3)", "2:15: expected a type"},
        {"y[i] = 1x", "\"1x\" is not a number"},
        {"y[i] = 18446744073709551616", "too large"},
        {"y[i] = -9223372036854775808", "2:8: this is u64, so it cannot be negative"},
        {"m[i < n] = x[i] > 0 ? 1 : 0; y[i] = m[i] * x[i]",
         "i64 meets f32 here; convert the i64, as in f32("},
        {"y[i] = f32(i8(i) + i32(i))", "convert the i8, as in i32("},
        {"y[i] = f32(sum[k < n](x[k] > 0))", "takes numbers, not bool"},
        {"y[i] = rest", "2:8: no size"},
        {"y[i] = x[i] \xe2\x88\x92 1", "2:13: found a dash that is not ASCII's; retype it as -"},
        {"y[i] = x[i] \u00d7 2", "2:13: unexpected byte 0xc3"},
        {"y[i] =\u200b x[i]", "2:7: found an invisible character"},
        {"\x1b[32my[i] = x[i]", "2:1: found a terminal's colour code"},
        {"y[i] = x[i] + f64(1)", "2:13: f32 meets f64"},
        {"y[i] = f32(i32(x[i]) * 0.5)", "i32 meets a float"},
        {"y[i] = i32(x[i])", "2:1: \"y\" is f32, but this gives i32"},
        {"y[i] = x[x[i]]", "2:10: an index must be an integer, not f32"},
        {"y[i] = x[i] ? 1 : 0", "2:8: a condition must be bool"},
        {"y[i] = f32(0 < i < n)", "takes numbers, not bool"},
        {"y[i] = f32(i && true)", "meets"},
        {"y[i] = f32(exp(i32(i)))", "takes floats, not i32"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        assert_fails(describe(with_body(refusals[i].source)), STATUS_INVALID_ARGUMENT, refusals[i].message);
}

TEST(bad_declarations_are_refused)
{
    static const Refusal refusals[] = {
        {"op f(x: float[n]) -> (y: f32[]) {}", "1:9: expected a type: bool, i8"},
        {"op f(x: f32[n]) -> (y: T[]) {}", "1:24: expected a type"},
        {"op f(x: f32[n + 1]) -> (y: f32[]) {}", "an input's size is a name or a whole number"},
        {"op f(x: f32[a]; a = 1.5) -> (y: f32[]) {}", "only an integer attribute can be a size"},
        {"op f(x: f32[..., ...]) -> (y: f32[]) {}", "1:18: \"...\" stands once"},
        {"op f(x: f32[n]) -> (y: f32[...]) {}", "no input has \"...\""},
        {"op f(x: f32[n]) -> (y: f32[m]) {}", "1:28: no size"},
        {"op f(x: f32[n]) -> (x: f32[n]) {}", "\"x\" is already a tensor"},
        {"op f(x: f32[1,1,1,1,1,1,1,1,1,1,1,1,1]) -> (y: f32[]) {}", "at most 12 axes"},
        {"op f(; a = 9223372036854775808) -> (y: f32[]) {}", "1:12: an integer attribute is i64"},
        {"op f(; a = b) -> (y: f32[]) {}", "an attribute's default is"},
        {"op f(x: f32[n], a = 2) -> (y: f32[]) {}", "1:19: attributes follow a semicolon"},
        {"op f(x: f32) -> (y: f32[]) {}", "or [] for a scalar"},
        {"op f() -> () {}", "at least one output"},
        {"op f() -> (y: f32[])", "needs a body or a kernel"},
        {"op f() -> (y: f32[]) { y[] = 0", "expected \"}\", found the end of the file"},
        {"op f() -> (y: f32[]) { y[] = 0 }\nop f() -> (y: f32[]) { y[] = 1 }", "2:4: op \"f\" is already"},
        {"kernel f on cpu \"\"\"\"\"\"", "this file has no op \"f\""},
        {"kernel f on gpu \"\"\"\"\"\"", "say cuda or opencl"},
        {"kernel f on cpu grid(1) \"\"\"\"\"\"", "has no grid or block"},
        {"kernel f on cuda grid(1, 2, 3, 4) \"\"\"\"\"\"", "1:22: grid(...) takes one, two or three sizes"},
        {"kernel f on opencl block() \"\"\"\"\"\"", "block(...) takes one, two or three sizes"},
        {"op f() -> (y: f32[])\nkernel f on cuda grid(n) \"\"\"\"\"\"", "2:23: no size"},
        {"op f() -> (y: f32[])\nkernel f on cuda block(1.5) \"\"\"\"\"\"", "2:24: a size"},
        {"op f() -> (y: f32[]); kernel f on cpu \"\"\"\"\"\"; kernel f on cpu \"\"\"\"\"\"",
         "already has a kernel for cpu"},
        {"kernel f on cpu \"\"\" y[0] = 1;", "no closing \"\"\""},
        {"def f(x):", "1:1: expected \"op\""},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        assert_fails(describe(refusals[i].source), STATUS_INVALID_ARGUMENT, refusals[i].message);
}

TEST(what_depends_on_sizes_is_refused_at_the_call)
{
    static const Refusal refusals[] = {
        {"y[i] = x[i + 1]",
         "2:12: this index may be past the end where i is 7: it is i + 1, and that axis of \"x\" has size 8"},
        {"y[i] = x[i - 1]", "2:12: this index may be negative where i is 0: it is i - 1"},
        {"y[i] = i % 2 == 1 ? x[i + 1] : 0", "past the end where i is 7"},
        {"y[i] = i % 4 == 3 && x[i] > 0 ? x[i - 4] : 0", "negative where i is 3"},
        {"y[i] = x[i] > 0 ? x[i + 1] : 0", "past the end where i is 7"},
        {"y[i] = sum[k < 3](x[i - k + 1])", "negative where i is 0 and k is 2"},
        {"y[i] = sum[k < 1000000](k > 400000 && k < 500000 ? x[k] : 0)", "past the end where k is 4"},
        {"y[i] = x[8]", "past the end"},
        {"y[i] = i > 0 ? 0 : x[i - 1]", "negative"},
        {"y[i] = i > 0 || n > 2 ? x[i - 1] : 0", "negative"},
        {"y[i] = i > 0 && x[i - 1] > 0 ? 1 : 0", "negative"},
        {"y[i] = pad(x[i64(x[i + 1])], 0)", "past the end"},
        {"y[i] = sum[k < i + 2](x[k])", "past the end"},
        {"y[i] = sum[k < i64(x[i])](1)", "a range must be bounded by sizes"},
        {"y[i] = i * 4611686018427387904 < n ? x[i * 4611686018427387904] : 0", "could pass 2^62"},
        {"y[i] = f32(u8(i) + 256)", "256 does not fit in u8"},
        {"y[i] = f32(u8(i) + lowest(i8))", "-128 does not fit in u8"},
        {"y[i < n - 1] = 0", "ranges over its declared size, 8"},
        {"t[i < n - 9] = 0; y[i] = 0", "a size cannot be negative, and this is -1"},
        {"require n % 3 == 0; y[i] = 0", "2:15: the call does not meet this requirement: n is 8"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        assert_ok(describe(with_body(refusals[i].source)));
        assert_fails(import(with_body(refusals[i].source), "f32[8]"), STATUS_INVALID_ARGUMENT,
                     refusals[i].message);
    }
}

TEST(bad_calls_say_what_was_expected)
{
    const char *source =
        "op f(a: T[..., m], b: T[..., m], c: i8[2]; k: i64, on = true) -> (y: T[]) { y[] = 0.5 }";
    static const Refusal refusals[] = {
        {"f32[3] | k=1", "f takes 3 inputs, not 1"},
        {"f32[] | f32[3] | i8[2] | k=1", "input \"a\" of f: expected T[..., m], got f32[]"},
        {"f32[3] | f32[4] | i8[2] | k=1", "got f32[4] (m is 3 in \"a\")"},
        {"f32[3] | f64[3] | i8[2] | k=1", "got f64[3] (T is f32 in \"a\")"},
        {"f32[2, 3] | f32[3] | i8[2] | k=1", "... must stand for the same sizes"},
        {"f32[2, 3] | f32[1, 3] | i8[2] | k=1", "... must stand for the same sizes"},
        {"f32[3] | f32[3] | i8[3] | k=1", "input \"c\" of f: expected i8[2], got i8[3]"},
        {"f32[3] | f32[3] | u8[2] | k=1", "expected i8[2], got u8[2]"},
        {"f32[3] | f32[3] | i8[2]", "attribute \"k\" of f: expected an integer, got none"},
        {"f32[3] | f32[3] | i8[2] | k=1.5", "expected an integer, got a float"},
        {"f32[3] | f32[3] | i8[2] | k=1 | on=2", "expected a bool, got an integer"},
        {"f32[3] | f32[3] | i8[2] | j=1", "f has no attribute \"j\" (it has k, on)"},
        {"i32[3] | i32[3] | i8[2] | k=1", "\"y\" is i32, but this gives a float"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        assert_fails(import(source, refusals[i].source), STATUS_INVALID_ARGUMENT, refusals[i].message);
    assert_fails(import("", ""), STATUS_NOT_FOUND, "test.op has no op \"f\"");
    assert_fails(import("op f() -> (y: f32[])\nkernel f on cpu \"\"\"*y = 1;\"\"\"", ""),
                 STATUS_UNIMPLEMENTED, "it has kernels only for cpu");
}

TEST(limits_are_enforced)
{
    const char *const nestings[] = {"(", "-", "1 + ", "x[", "true ? 1 : "};
    for (int i = 0; i < COUNT_OF(nestings); i++) {
        Status status = describe(with_body(repeated("y[i] = ", nestings[i], 20000, "1")));
        assert_in_range(strlen(status_message(status)), 1, 500);
        assert_fails(status, STATUS_INVALID_ARGUMENT, "nest at most");
    }
    assert_ok(import(with_body(repeated("y[i] = ", "x[i] + ", MAX_NESTING - 2, "1")), "f32[2]"));
    assert_fails(
        import(with_body(repeated("let a0 = f32(n)\n", "let a%2$d = exp(exp(a%1$d))\n", 600, "y[i] = 0")),
               "f32[2]"),
        STATUS_INVALID_ARGUMENT, "with its lets written out");
    assert_fails(describe(with_body(repeated("", "t%d[] = 0\n", MAX_SYMBOLS, ""))), STATUS_INVALID_ARGUMENT,
                 "at most 1000 names");
    assert_fails(describe(repeated("", "op f%d() -> (y: i8[]) { y[] = 0 }\n", MAX_OPS + 1, "")),
                 STATUS_INVALID_ARGUMENT, "at most 1000 ops");
    assert_fails(describe(with_body(repeated("y[i] = f(", "1, ", MAX_NODES, ")"))), STATUS_INVALID_ARGUMENT,
                 "at most 200000");
    Signatures signatures;
    SourceFile huge = {"huge.op", arena_alloc(&arena, MAX_SOURCE_BYTES + 1), MAX_SOURCE_BYTES + 1};
    assert_fails(lang_describe(&arena, huge, &signatures), STATUS_RESOURCE_EXHAUSTED, "16 MiB");
}

/* Each mutant is accepted or refused, and one that is accepted must verify and stay within its tensors. */
TEST(damaged_source_is_harmless)
{
    static const char source[] =
        "op f(x: T[..., n], ids: i64[r]; s = 2, e = .5) -> (y: T[..., m], z: i64[]) {\n"
        "  require s > 0; let m = (n - r) / s + 1\n"
        "  t[..., i < n] = i > 0 ? x[..., i - 1] * e : pad(x[..., ids[0]], lowest(T))\n"
        "  y[..., i] = sum[k < r](t[..., i * s + k]); z[] = argmax[k < r](ids[k])\n"
        "}\nschedule f.\"\\x79\" on cpu when n > 1 { split i by 2 into a, b; layout x as n / 2, n % 2 }";
    static const char replacements[] = " \n\"09.,;-*/<?()[]{}inTx";
    assert_ok(import(source, "f32[2, 2, 7] | i64[3]"));
    for (size_t at = 0; at < strlen(source); at++) {
        for (size_t i = 0; i < sizeof replacements; i++) { /* the last cuts the file short */
            Arena scratch = {0};
            char *mutant = arena_copy(&scratch, source, sizeof source);
            mutant[at] = replacements[i];
            FunctionCall call = call_of(&scratch, mutant, "f32[2, 2, 7] | i64[3]");
            Graph *graph;
            Tensor *outputs;
            Status status = call_interpret(&scratch, &call, &graph, &outputs);
            if (status_code(status) == STATUS_INTERNAL)
                fail_msg("%s\n%s", mutant, status_message(status));
            status_free(status);
            arena_free(&scratch);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_shows_the_line_and_a_caret),
        cmocka_unit_test(bad_bodies_are_refused_without_a_call),
        cmocka_unit_test(bad_declarations_are_refused),
        cmocka_unit_test(what_depends_on_sizes_is_refused_at_the_call),
        cmocka_unit_test(bad_calls_say_what_was_expected),
        cmocka_unit_test(limits_are_enforced),
        cmocka_unit_test(damaged_source_is_harmless),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}

/* Makes C of CUDA C. */
#include <ctype.h>
#include <string.h>

#include "tests/mock_cuda/image.h"
#include "tests/mock_cuda/nvrtc/build.h"

__asm__(".pushsection .rodata\n"
        ".globl prelude\n"
        ".hidden prelude\n"
        "prelude:\n"
        ".incbin \"tests/mock_cuda/kernel.h\"\n"
        ".incbin \"tests/mock_cuda/nvrtc/shim.h\"\n"
        ".byte 0\n"
        ".popsection");
extern const char prelude[];

enum { MAX_PARAMETERS = 1024 };

typedef struct {
    const char *start;
    int length;
} Span;
#define SPAN(span) (span).length, (span).start

/* What the preprocessor cannot do. */
static const struct {
    const char *cuda, *c;
} spellings[] = {
    {"extern \"C\"", ""},
    {"asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(", "MOCK_WIDEN(("},
    {"asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(", "MOCK_NARROW(("},
    {": \"h\"(", ", ("},
    {": \"f\"(", ", ("},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void write_respelled(FILE *out, const char *source)
{
    while (*source) {
        int row = 0;
        while (row < COUNT_OF(spellings) && !starts_with(source, spellings[row].cuda))
            row++;
        if (row == COUNT_OF(spellings)) {
            fputc(*source++, out);
            continue;
        }
        fputs(spellings[row].c, out);
        source += strlen(spellings[row].cuda);
    }
}

/* The identifier that comes last before `end`. */
static Span name_before(const char *start, const char *end)
{
    while (end > start && isspace(end[-1]))
        end--;
    const char *first = end;
    while (first > start && (isalnum(first[-1]) || first[-1] == '_'))
        first--;
    return (Span){first, (int)(end - first)};
}

static Span declared_name(Span declaration)
{
    return name_before(declaration.start, declaration.start + declaration.length);
}

static int split_parameters(const char *open, Span *out_declarations)
{
    int count = 0;
    for (const char *at = open; *at && *at != ')' && count < MAX_PARAMETERS;) {
        Span declaration = {at + 1, (int)strcspn(at + 1, ",)")};
        Span name = declared_name(declaration);
        if (name.length > 0 && !(name.length == 4 && starts_with(name.start, "void")))
            out_declarations[count++] = declaration;
        at += declaration.length + 1;
    }
    return count;
}

/* The parameters become a struct, so that the C compiler works out their sizes. */
static void write_record(FILE *out, Span name, Span most_threads, const Span *declarations, int count)
{
    fprintf(out, "struct mock_%.*s {", SPAN(name));
    for (int i = 0; i < count; i++)
        fprintf(out, "%.*s;", SPAN(declarations[i]));
    fprintf(out, "};\nstatic void mock_run_%.*s(const void *data) {", SPAN(name));
    fprintf(out, "const struct mock_%.*s *all = data; %.*s(", SPAN(name), SPAN(name));
    for (int i = 0; i < count; i++)
        fprintf(out, "%sall->%.*s", i ? ", " : "", SPAN(declared_name(declarations[i])));
    fprintf(out, "); }\nconst MockKernel " KERNEL_PREFIX "%.*s = {mock_run_%.*s, ", SPAN(name), SPAN(name));
    fprintf(out, "&mock_thread, __start_" SHARED_SECTION ", __stop_" SHARED_SECTION ", %.*s, ",
            SPAN(most_threads));
    fprintf(out, "sizeof(struct mock_%.*s), %d, (const MockParameter[]){", SPAN(name), count);
    for (int i = 0; i < count; i++) {
        Span member = declared_name(declarations[i]);
        fprintf(out, "{__builtin_offsetof(struct mock_%.*s, %.*s), ", SPAN(name), SPAN(member));
        fprintf(out, "sizeof(((struct mock_%.*s *)0)->%.*s), ", SPAN(name), SPAN(member));
        fprintf(out, "%d},", memchr(declarations[i].start, '*', declarations[i].length) != NULL);
    }
    fputs("}};\n", out);
}

static void describe_kernel(FILE *out, const char *head)
{
    Span most_threads = {"1024", 4};
    const char *open = strchr(head, '(');
    if (open && starts_with(name_before(head, open).start, "__launch_bounds__")) {
        most_threads = (Span){open + 1, (int)strcspn(open + 1, ",)")};
        open = strchr(open + 1, '(');
    }
    if (!open)
        return;
    Span declarations[MAX_PARAMETERS];
    int count = split_parameters(open, declarations);
    write_record(out, name_before(head, open), most_threads, declarations, count);
}

void translate(FILE *out, const char *name, const char *source)
{
    fprintf(out, "%s\n#line 1 \"%s\"\n", prelude, name);
    write_respelled(out, source);
    fputc('\n', out);
    /* Without its extern "C", a kernel's name would be mangled, and so not found. */
    const char *const head = "extern \"C\" __global__";
    for (const char *at = source; (at = strstr(at, head)); at++)
        describe_kernel(out, at);
}

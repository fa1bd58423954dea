/* The calls of nvrtc.h. Different threads may use different programs. */
#include <string.h>

#include "tests/mock_cuda/image.h"
#include "tests/mock_cuda/nvrtc/build.h"

typedef enum {
    NVRTC_SUCCESS = 0,
    NVRTC_ERROR_INVALID_INPUT = 3,
    NVRTC_ERROR_INVALID_PROGRAM = 4,
    NVRTC_ERROR_INVALID_OPTION = 5,
    NVRTC_ERROR_COMPILATION = 6,
} nvrtcResult;

typedef struct {
    char *name, *source;
    Text log, cubin, ptx;
} Program;

/* The versions that know each architecture. */
static const struct {
    int architecture, from, before;
} architectures[] = {
    {50, 0, 13000},     {52, 0, 13000},     {60, 0, 13000},          {61, 0, 13000},
    {70, 0, 13000},     {75, 0, INT32_MAX}, {80, 0, INT32_MAX},      {86, 0, INT32_MAX},
    {89, 0, INT32_MAX}, {90, 0, INT32_MAX}, {100, 12080, INT32_MAX}, {120, 12080, INT32_MAX},
};

/* One that ends in "=" takes any value. */
static const char *const known_options[] = {
    "--std=",
    "-std=",
    "--fmad=",
    "-fmad=",
    "--ftz=",
    "-ftz=",
    "--prec-div=",
    "-prec-div=",
    "--prec-sqrt=",
    "-prec-sqrt=",
    "--maxrregcount=",
    "-maxrregcount=",
    "--ptxas-options=",
    "-Xptxas=",
    "--diag-suppress=",
    "-diag-suppress=",
    "--dopt=",
    "-dopt=",
    "--device-as-default-execution-space",
    "-default-device",
    "--disable-warnings",
    "-w",
    "--restrict",
    "-restrict",
    "--generate-line-info",
    "-lineinfo",
    "--extra-device-vectorization",
    "--minimal",
    "-minimal",
    "--no-source-include",
    "--modify-stack-limit=",
};

static int version(void)
{
    return mock_setting("MOCK_CUDA_NVRTC_VERSION", 13000);
}

EXPORT nvrtcResult nvrtcVersion(int *major, int *minor)
{
    if (!major || !minor)
        return NVRTC_ERROR_INVALID_INPUT;
    *major = version() / 1000;
    *minor = version() % 1000 / 10;
    return NVRTC_SUCCESS;
}

EXPORT const char *nvrtcGetErrorString(nvrtcResult result)
{
    switch (result) {
    case NVRTC_SUCCESS: return "NVRTC_SUCCESS";
    case NVRTC_ERROR_INVALID_INPUT: return "NVRTC_ERROR_INVALID_INPUT";
    case NVRTC_ERROR_INVALID_PROGRAM: return "NVRTC_ERROR_INVALID_PROGRAM";
    case NVRTC_ERROR_INVALID_OPTION: return "NVRTC_ERROR_INVALID_OPTION";
    case NVRTC_ERROR_COMPILATION: return "NVRTC_ERROR_COMPILATION";
    }
    return "NVRTC_ERROR unknown";
}

static int list_architectures(int *out_list)
{
    int count = 0;
    for (int i = 0; i < COUNT_OF(architectures); i++)
        if (version() >= architectures[i].from && version() < architectures[i].before)
            out_list[count++] = architectures[i].architecture;
    return count;
}

EXPORT nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    int supported[COUNT_OF(architectures)];
    *count = list_architectures(supported);
    return NVRTC_SUCCESS;
}

EXPORT nvrtcResult nvrtcGetSupportedArchs(int *supported)
{
    list_architectures(supported);
    return NVRTC_SUCCESS;
}

EXPORT nvrtcResult nvrtcCreateProgram(Program **out_program, const char *source, const char *name,
                                      int header_count, const char *const *headers,
                                      const char *const *include_names)
{
    (void)headers, (void)include_names;
    if (!out_program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    if (!source || header_count != 0)
        return NVRTC_ERROR_INVALID_INPUT;
    Program *program = *out_program = mock_allocate(sizeof *program);
    program->name = strdup(name && *name ? name : "default_program");
    program->source = strdup(source);
    return NVRTC_SUCCESS;
}

static void forget_results(Program *program)
{
    free(program->log.data);
    free(program->cubin.data);
    free(program->ptx.data);
    program->log = program->cubin = program->ptx = (Text){0};
}

EXPORT nvrtcResult nvrtcDestroyProgram(Program **program)
{
    if (!program || !*program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    forget_results(*program);
    free((*program)->name);
    free((*program)->source);
    free(*program);
    *program = NULL;
    return NVRTC_SUCCESS;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool read_option(const char *option, int *architecture, bool *is_real)
{
    const char *value = after(option, "--gpu-architecture=");
    if (value || (value = after(option, "-arch="))) {
        *is_real = after(value, "sm_");
        const char *number = after(value, *is_real ? "sm_" : "compute_");
        *architecture = number ? (int)strtol(number, NULL, 10) : 0;
        int supported[COUNT_OF(architectures)];
        for (int i = list_architectures(supported); i-- > 0;)
            if (supported[i] == *architecture)
                return true;
    }
    for (int i = 0; i < COUNT_OF(known_options); i++) {
        const char *rest = after(option, known_options[i]);
        if (rest && (rest[-1] == '=' ? *rest : !*rest))
            return true;
    }
    return strcmp(option, "--no-cache") == 0 && version() >= 12090;
}

static Text make_image(Text library, int architecture, bool is_ptx)
{
    Text image = {0};
    FILE *out = open_memstream(&image.data, &image.size);
    fprintf(out, "%s %d %d %zu\n", is_ptx ? PTX_HEADER : CUBIN_HEADER, architecture, version(), library.size);
    if (is_ptx)
        for (size_t i = 0; i < library.size; i++)
            fprintf(out, "%02x", (unsigned char)library.data[i]);
    else
        fwrite(library.data, 1, library.size, out);
    fclose(out);
    return image;
}

EXPORT nvrtcResult nvrtcCompileProgram(Program *program, int option_count, const char *const *options)
{
    if (!program)
        return NVRTC_ERROR_INVALID_PROGRAM;
    forget_results(program);
    int architecture = version() < 13000 ? 52 : 75;
    bool is_real = false;
    for (int i = 0; i < option_count; i++)
        if (!read_option(options[i], &architecture, &is_real)) {
            FILE *log = open_memstream(&program->log.data, &program->log.size);
            fprintf(log, "nvrtc: error: invalid option or value: %s\n", options[i]);
            fclose(log);
            return NVRTC_ERROR_INVALID_OPTION;
        }

    Text library;
    bool built = build_or_recall(program->name, program->source, &library, &program->log);
    if (built)
        program->ptx = make_image(library, architecture, true);
    if (built && is_real) /* a virtual architecture has no cubin */
        program->cubin = make_image(library, architecture, false);
    free(library.data);
    return built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

/* A string's size counts its NUL. */
#define GETTERS(what, field, terminator)                                                                 \
    EXPORT nvrtcResult nvrtcGet##what##Size(Program *program, size_t *out_size)                          \
    {                                                                                                    \
        if (!program || !out_size)                                                                       \
            return program ? NVRTC_ERROR_INVALID_INPUT : NVRTC_ERROR_INVALID_PROGRAM;                    \
        *out_size = program->field.size + (terminator);                                                  \
        return NVRTC_SUCCESS;                                                                            \
    }                                                                                                    \
    EXPORT nvrtcResult nvrtcGet##what(Program *program, char *out)                                       \
    {                                                                                                    \
        if (!program || !out)                                                                            \
            return program ? NVRTC_ERROR_INVALID_INPUT : NVRTC_ERROR_INVALID_PROGRAM;                    \
        memcpy(out, program->field.data ? program->field.data : "", program->field.size + (terminator)); \
        return NVRTC_SUCCESS;                                                                            \
    }
GETTERS(ProgramLog, log, 1)
GETTERS(PTX, ptx, 1)
GETTERS(CUBIN, cubin, 0)

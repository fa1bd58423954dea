#include "client/computectl/number_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/computectl/elements.h"

enum { LONGEST_LINE = 2048, LONGEST_NPY_HEADER = 1 << 16 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* ---- Text ---- */

static bool starts_with(const char *text, const char *start)
{
    return !strncasecmp(text, start, strlen(start));
}

/* The words that strtod lacks: bools, and those of Fortran, AIX, YAML, .NET and Microsoft's old C library,
 * which pads its own with zeros and an exponent. */
static bool parse_word(const char *text, double *out_value)
{
    static const struct {
        const char *spelling;
        double value;
    } WORDS[] = {
        {"true", 1},          {"false", 0},     {"qnan", NAN},      {"snan", NAN},
        {"nanq", NAN},        {"nans", NAN},    {".nan", NAN},      {"1.#ind", NAN},
        {"1.#qnan", NAN},     {"1.#snan", NAN}, {".inf", INFINITY}, {"\xe2\x88\x9e", INFINITY},
        {"1.#inf", INFINITY},
    };
    const char *word = text + (*text == '-' || *text == '+');
    for (int index = 0; index < COUNT_OF(WORDS); index++) {
        if (!starts_with(word, WORDS[index].spelling))
            continue;
        const char *rest = word + strlen(WORDS[index].spelling);
        *out_value = *text == '-' ? -WORDS[index].value : WORDS[index].value;
        return !rest[*word == '1' ? strspn(rest, "0eE+") : 0];
    }
    return false;
}

static bool parse_number(char *text, double *out_value)
{
    char *end = NULL;
    *out_value = strtod(text, &end);
    if (end > text && (*end == 'D' || *end == 'd')) { /* Fortran's exponent */
        char *letter = end, original = *end;
        *letter = 'e';
        *out_value = strtod(text, &end);
        *letter = original;
    }
    return !*end || parse_word(text, out_value);
}

/* Reads the next line that is not blank, without the space around it. Gives its length, which may be more
 * than was kept, or 0 at the end. Its line break is left unread. */
static size_t read_line(NumberFile *file, char line[LONGEST_LINE])
{
    int letter = getc_unlocked(file->stream);
    for (int previous = 0; isspace(letter); previous = letter, letter = getc_unlocked(file->stream))
        file->line += letter == '\r' || (letter == '\n' && previous != '\r');
    size_t length = 0;
    for (size_t at = 0; letter != EOF && letter != '\n' && letter != '\r'; at++) {
        if (at < LONGEST_LINE)
            line[at] = (char)(letter ? letter : '?');
        if (!isspace(letter))
            length = at + 1;
        letter = getc_unlocked(file->stream);
    }
    ungetc(letter, file->stream);
    line[length < LONGEST_LINE ? length : LONGEST_LINE - 1] = '\0';
    return length;
}

static bool next_in_text(NumberFile *file, double *out_value)
{
    char line[LONGEST_LINE];
    size_t length = read_line(file, line);
    if (length && (length >= LONGEST_LINE || !parse_number(line, out_value))) {
        *out_value = NAN;
        if (!file->problem)
            file->problem = arena_format(file->arena, "line %" PRId64 ": expected one number, got \"%.40s\"",
                                         file->line + 1, line);
    }
    return length > 0;
}

static Status start_text(NumberFile *file, const char *start)
{
    if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff"))
        return status_error(STATUS_INVALID_ARGUMENT, "it is in UTF-16; save it as UTF-8");
    fseeko(file->stream, starts_with(start, BYTE_ORDER_MARK) ? (off_t)strlen(BYTE_ORDER_MARK) : 0, SEEK_SET);
    return OK;
}

/* ---- .npy ---- */

static bool next_in_npy(NumberFile *file, double *out_value)
{
    if (file->count == file->total)
        return false;
    if (file->count == 0 || file->storage.column_major)
        fseeko(file->stream, (off_t)npy_element_offset(&file->tensor, file->storage, file->count), SEEK_SET);
    uint8_t element[sizeof(double)];
    int size = dtype_size(file->tensor.type);
    for (int byte = 0; byte < size; byte++)
        element[file->storage.big_endian ? size - 1 - byte : byte] = (uint8_t)getc_unlocked(file->stream);
    file->tensor.data = element;
    *out_value = element_value(&file->tensor, 0);
    file->tensor.data = NULL;
    return !feof_unlocked(file->stream);
}

double number_file_align(const NumberFile *file, double held, double written)
{
    if (!isfinite(held))
        return written;
    switch (file->tensor.type) {
    case DTYPE_F16: return f16_to_float(f16_from_float((float)written)) == held ? held : written;
    case DTYPE_BF16: return bf16_to_float(bf16_from_float((float)written)) == held ? held : written;
    case DTYPE_F32: return (float)written == held ? held : written;
    default: return written;
    }
}

/* ---- Either ---- */

static Status start_reading(NumberFile *file, const char *path)
{
    struct stat facts;
    if (!stat(path, &facts) && !S_ISREG(facts.st_mode)) /* opening a pipe could wait for ever */
        return status_error(STATUS_INVALID_ARGUMENT, "it is not a plain file");
    file->stream = fopen(path, "rbe");
    if (!file->stream || fstat(fileno(file->stream), &facts))
        return status_error(STATUS_UNAVAILABLE, "%s", strerror(errno));
    char *start = arena_alloc(file->arena, LONGEST_NPY_HEADER + 1);
    size_t length = fread(start, 1, LONGEST_NPY_HEADER, file->stream);
    file->is_npy = starts_with(start, "\x93NUMPY");
    if (!file->is_npy)
        return start_text(file, start);
    TRY(npy_decode_header(file->arena, (Bytes){start, length}, (size_t)facts.st_size, &file->tensor,
                          &file->storage));
    file->total = tensor_count(&file->tensor);
    return OK;
}

NumberFile number_file_open(Arena *arena, const char *path)
{
    NumberFile file = {.arena = arena};
    Status failure = start_reading(&file, path);
    if (failure) {
        file.problem = arena_format(arena, "%s", status_message(failure));
        status_free(failure);
        number_file_close(&file);
    }
    return file;
}

void number_file_close(NumberFile *file)
{
    if (file->stream)
        fclose(file->stream);
    file->stream = NULL;
}

bool number_file_next(NumberFile *file, double *out_value)
{
    if (!file->stream)
        return false;
    bool found = file->is_npy ? next_in_npy(file, out_value) : next_in_text(file, out_value);
    if (ferror_unlocked(file->stream)) {
        file->problem = arena_format(file->arena, "%s", strerror(errno));
        found = false;
    }
    file->count += found;
    return found;
}

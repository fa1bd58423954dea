#include "daemon/watch/exposition.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/utf8.h"

void exposition_family(Exposition *out, const char *name, const char *type, const char *help)
{
    out->family = name;
    text_format(&out->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_sample(Exposition *out, const char *suffix, const char *labels, double value)
{
    text_format(&out->text, "%s%s%s%s%s %.15g\n", out->family, suffix, *labels ? "{" : "", labels,
                *labels ? "}" : "", value);
}

void exposition_sample(Exposition *out, const char *labels, double value)
{
    write_sample(out, "", labels, value);
}

void exposition_histogram(Exposition *out, const char *labels, const Histogram *histogram)
{
    uint64_t count = 0;
    for (int i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        count += histogram->counts[i];
        text_format(&out->text, "%s_bucket{%s%sle=\"", out->family, labels, *labels ? "," : "");
        if (i < HISTOGRAM_BOUNDS)
            text_format(&out->text, "%g\"} %" PRIu64 "\n", (double)histogram_bounds[i] / SECOND, count);
        else
            text_format(&out->text, "+Inf\"} %" PRIu64 "\n", count);
    }
    write_sample(out, "_sum", labels, (double)histogram->sum / SECOND);
    write_sample(out, "_count", labels, (double)count);
}

void exposition_single(Exposition *out, const char *name, const char *type, const char *help, double value)
{
    exposition_family(out, name, type, help);
    exposition_sample(out, "", value);
}

const char *exposition_label(Exposition *out, const char *labels, const char *name, const char *value)
{
    Text text = {.arena = out->text.arena};
    text_format(&text, "%s%s%s=\"", labels, *labels ? "," : "", name);
    while (*value) {
        Utf8Character character = utf8_read(value);
        if (*value == '"' || *value == '\\')
            text_append(&text, "\\", 1);
        if (character.is_plain && *value != '%')
            text_append(&text, value, character.length);
        else
            for (size_t i = 0; i < character.length; i++)
                text_format(&text, "%%%02X", (unsigned char)value[i]);
        value += character.length;
    }
    text_append(&text, "\"", 1);
    return text_string(&text);
}

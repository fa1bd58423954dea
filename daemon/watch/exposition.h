/* Writes Prometheus's text format, version 0.0.4. */
#pragma once

#include "common/histogram.h"
#include "common/text.h"

/* Start one as `{.text.arena = arena}`. */
typedef struct {
    Text text;
    const char *family; /* the latest */
} Exposition;

/* `type` is "counter", "gauge", "histogram" or "untyped". All its samples must follow at once. */
void exposition_family(Exposition *out, const char *name, const char *type, const char *help);

/* `labels` is "" or a result of `exposition_label`. */
void exposition_sample(Exposition *out, const char *labels, double value);
void exposition_histogram(Exposition *out, const char *labels, const Histogram *histogram);

/* A family with one sample and no labels. */
void exposition_single(Exposition *out, const char *name, const char *type, const char *help, double value);

/* `labels` and one more. The bytes of a character that is not plain text, and of "%", are written as in a
 * URL, so that different values stay different. */
const char *exposition_label(Exposition *out, const char *labels, const char *name, const char *value);

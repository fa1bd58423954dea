/* A tensor's elements as a JSON array. Jansson is not used for these: it has no integers past 2^63, refuses
 * the NaN that Triton's clients write, and takes 40 bytes for each element. Any thread may call these. */
#pragma once

#include "common/tensor.h"
#include "daemon/http/reply.h"

/* `text` is an array, flat or nested, that ends with its `]`. Sets the data of a tensor that has its type and
 * shape. */
MUST_USE Status tensor_from_json(Arena *arena, HttpBytes text, Tensor *tensor);

/* A flat array, with "NaN", "Infinity" and "-Infinity" as strings. */
MUST_USE Status tensor_to_json(const Tensor *tensor, HttpReply *reply);

/* The same for a BYTES tensor, in which a length of four bytes comes before each element. */
MUST_USE Status tensor_strings_to_json(HttpBytes data, HttpReply *reply);

/* SHA-256, which names functions, plans and kernels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HASH_BYTES = 32, HASH_HEX_SIZE = 2 * HASH_BYTES + 1 };

typedef struct {
    uint8_t bytes[HASH_BYTES];
} Hash;

Hash hash_bytes(const void *data, size_t size);

/* The hash of `earlier` followed by a further field. Fields cannot run into one another. */
Hash hash_extend(Hash earlier, const void *data, size_t size);
Hash hash_extend_string(Hash earlier, const char *text);

bool hash_equal(Hash a, Hash b);
void hash_to_hex(Hash hash, char out_hex[HASH_HEX_SIZE]);

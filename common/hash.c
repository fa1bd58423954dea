#include "common/hash.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static EVP_MD *algorithm;

/* Otherwise OpenSSL looks it up for each hash, which takes longer than a short one does. */
static void fetch_algorithm(void)
{
    algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
}

Hash hash_bytes(const void *data, size_t size)
{
    static pthread_once_t fetched = PTHREAD_ONCE_INIT;
    pthread_once(&fetched, fetch_algorithm);
    Hash hash;
    EVP_Digest(data, size, hash.bytes, NULL, algorithm ? algorithm : EVP_sha256(), NULL);
    return hash;
}

Hash hash_extend(Hash earlier, const void *data, size_t size)
{
    Hash pair[] = {earlier, hash_bytes(data, size)};
    return hash_bytes(pair, sizeof pair);
}

Hash hash_extend_string(Hash earlier, const char *text)
{
    return hash_extend(earlier, text, strlen(text));
}

bool hash_equal(Hash a, Hash b)
{
    return memcmp(a.bytes, b.bytes, HASH_BYTES) == 0;
}

void hash_to_hex(Hash hash, char out_hex[HASH_HEX_SIZE])
{
    for (size_t i = 0; i < HASH_BYTES; i++)
        snprintf(out_hex + 2 * i, 3, "%02x", hash.bytes[i]);
}

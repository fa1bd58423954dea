#include "common/uuid.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { UUID_DIGITS = 32, PREFIX_LENGTH = 4 };

static bool read_digits(const char *text, char out_digits[UUID_DIGITS])
{
    if (strncasecmp(text, "GPU-", PREFIX_LENGTH) == 0 || strncasecmp(text, "MIG-", PREFIX_LENGTH) == 0)
        text += PREFIX_LENGTH;
    int count = 0;
    for (; *text; text++) {
        if (*text == '-')
            continue;
        if (!isxdigit((unsigned char)*text) || count == UUID_DIGITS)
            return false;
        out_digits[count++] = (char)tolower((unsigned char)*text);
    }
    return count == UUID_DIGITS;
}

bool uuid_is_valid(const char *text)
{
    char digits[UUID_DIGITS];
    return read_digits(text, digits);
}

bool uuid_equal(const char *a, const char *b)
{
    char first[UUID_DIGITS], second[UUID_DIGITS];
    return read_digits(a, first) && read_digits(b, second) && memcmp(first, second, UUID_DIGITS) == 0;
}

#include "common/spelling.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum { LONGEST_COMPARED = 64 };

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Levenshtein's distance, a row at a time. */
static int edit_distance(const char *from, const char *to)
{
    int rows = (int)strnlen(from, LONGEST_COMPARED), columns = (int)strnlen(to, LONGEST_COMPARED);
    int row[LONGEST_COMPARED + 1] = {0};
    for (int j = 0; j <= columns; j++)
        row[j] = j;
    for (int i = 1; i <= rows; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= columns; j++) {
            int replaced =
                diagonal + (tolower((unsigned char)from[i - 1]) != tolower((unsigned char)to[j - 1]));
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[columns];
}

const char *spelling_nearest(const char *typed, const char *const *names, int count)
{
    const char *nearest = NULL;
    int least = INT_MAX;
    for (int i = 0; i < count; i++) {
        int distance = edit_distance(typed, names[i]);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    return nearest;
}

#include "compiler/function.h"

#include <string.h>

int names_position(Names names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return i;
    return -1;
}

bool names_contain(Names names, const char *name)
{
    return names_position(names, name) >= 0;
}

#include "daemon/watch/descriptors.h"

#include <string.h>

/* The numbers of fields in descriptor.proto. */
enum { FILE_FIELD = 1, NAME_FIELD = 1, PACKAGE_FIELD = 2, IMPORT_FIELD = 3, LAST_MEMBER_FIELD = 8 };

typedef enum { NO_SYMBOL, IN_FILE, IN_MESSAGE, IN_LIST, IN_LEAF } Scope;

/* What each field of a descriptor declares. Services and enumerations are lists. */
static const Scope members[IN_LEAF + 1][LAST_MEMBER_FIELD + 1] = {
    [IN_FILE] = {[4] = IN_MESSAGE, [5] = IN_LIST, [6] = IN_LIST},
    [IN_MESSAGE] = {[2] = IN_LEAF, [3] = IN_MESSAGE, [4] = IN_LIST, [8] = IN_LEAF},
    [IN_LIST] = {[2] = IN_LEAF},
};

static bool next_numbered(FieldReader *message, uint32_t number, FieldReader *out_contents)
{
    for (Field field; message->at < message->end && field_read(message, &field);) {
        *out_contents = field.contents;
        if (field.number == number)
            return true;
    }
    return false;
}

static FieldReader all_files(void)
{
    return (FieldReader){protocol_descriptors, protocol_descriptors + protocol_descriptors_size};
}

static bool find_file(const char *name, size_t length, FieldReader *out_file)
{
    for (FieldReader files = all_files(); next_numbered(&files, FILE_FIELD, out_file);) {
        FieldReader file = *out_file, own;
        if (next_numbered(&file, NAME_FIELD, &own) && field_reader_size(own) == length &&
            memcmp(own.at, name, length) == 0)
            return true;
    }
    return false;
}

bool descriptors_find_file(const char *name, FieldReader *out_file)
{
    return find_file(name, strlen(name), out_file);
}

bool descriptors_next_import(FieldReader *file, FieldReader *out_import)
{
    FieldReader name;
    return next_numbered(file, IMPORT_FIELD, &name) &&
           find_file(name.at, field_reader_size(name), out_import);
}

/* `symbol` starts where the descriptor's own name should be. */
static bool declares(FieldReader descriptor, Scope scope, const char *symbol)
{
    FieldReader rest = descriptor, name;
    if (!next_numbered(&rest, scope == IN_FILE ? PACKAGE_FIELD : NAME_FIELD, &name) ||
        strncmp(symbol, name.at, field_reader_size(name)) != 0)
        return false;
    symbol += field_reader_size(name);
    if (*symbol != '.')
        return !*symbol && scope != IN_FILE;
    for (Field field; descriptor.at < descriptor.end && field_read(&descriptor, &field);) {
        Scope inner = field.number <= LAST_MEMBER_FIELD ? members[scope][field.number] : NO_SYMBOL;
        if (inner != NO_SYMBOL && declares(field.contents, inner, symbol + 1))
            return true;
    }
    return false;
}

bool descriptors_find_symbol(const char *symbol, FieldReader *out_file)
{
    for (FieldReader files = all_files(); next_numbered(&files, FILE_FIELD, out_file);)
        if (declares(*out_file, IN_FILE, symbol))
            return true;
    return false;
}

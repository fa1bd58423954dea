/* The descriptors of the protocol's files, which the daemon carries. */
#pragma once

#include "proto/field.h"

/* A packed FileDescriptorSet. daemon/build.mk makes it. */
extern const char protocol_descriptors[];
extern const size_t protocol_descriptors_size;

/* Each gives a packed FileDescriptorProto, or false if there is none. A symbol is a full name. */
bool descriptors_find_file(const char *name, FieldReader *out_file);
bool descriptors_find_symbol(const char *symbol, FieldReader *out_file);

/* Gives the next file that the rest of `*file` imports. */
bool descriptors_next_import(FieldReader *file, FieldReader *out_import);

/* Any protobuf message as JSON, by its descriptor: a new field reaches callers with no code here. */
#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

/* An object with every field under its name in the .proto file, bar the unchosen members of a oneof. Enums
 * give their names, and bytes are read as text. An absent message, or a number that is not finite, is null.
 */
json_t *message_to_json(const ProtobufCMessage *message);

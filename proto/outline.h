/* From the bytes of an ONNX message to its structs, within bounds on memory and nesting. */
#pragma once

#include "common/bytes.h"
#include "proto/onnx.pb-c.h"

/* The messages live in `arena`. Each Span in them lies within the file. */
MUST_USE Status outline_unpack_model(Arena *arena, Bytes file, Onnx__Model **out_model);
MUST_USE Status outline_unpack_tensor(Arena *arena, Bytes file, Onnx__Tensor **out_tensor);

typedef Status OutlineVisitor(void *context, void *message);

/* Visits each message of that type, however deep it lies, until one fails. A visitor may change its message.
 */
MUST_USE Status outline_visit(ProtobufCMessage *root, const ProtobufCMessageDescriptor *type,
                              OutlineVisitor *visitor, void *context);

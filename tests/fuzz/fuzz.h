/* A fuzz target is a file fuzz_NAME.c that defines `fuzz_target`. It is linked with libfuzzer.c to search for
 * faults, and with replay.c to run the cases that are kept. Both run from the project's root.
 *
 * `file_read` is replaced, so that no input can name a file of the machine's: a path in FUZZ_FOLDER gives the
 * input, and any other is not found. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/bytes.h"

#define FUZZ_FOLDER "tests/fuzz/model"

typedef struct {
    /* Any refusal is fine, but not INTERNAL, which stands for a mistake of ours. */
    Status (*run)(Arena *arena, Bytes input);
    const ProtobufCMessageDescriptor *message; /* if inputs are of such a type, they are mutated as that */
} FuzzTarget;

extern const FuzzTarget fuzz_target;

/* Gives the refusal, if any. It aborts on a fault. */
MUST_USE Status fuzz_run(Bytes input);

/* Aborts on any failure. */
void fuzz_require(Status status);

/* Passes over a refusal that is no fault. */
void fuzz_ignore(Status status);

/* Choices that an input does not spell out come from its hash, so that it always runs the same way. */
typedef struct {
    uint64_t state;
} Dice;

Dice dice_for(Bytes input);
int dice_roll(Dice *dice, int sides);

#include "client/computectl/verification.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/elements.h"
#include "client/computectl/outputs.h"
#include "client/computectl/progress.h"
#include "common/file.h"

static const char FILE_NAME[] = "the temporary file in $TMPDIR";

Status verification_open(Arena *arena, Verification *out_verification)
{
    const char *folder = getenv("TMPDIR");
    char *path = arena_format(arena, "%s/computectl-XXXXXX", folder && *folder ? folder : "/tmp");
    *out_verification = (Verification){arena, .file = mkstemp(path)};
    if (out_verification->file < 0)
        return status_from_errno(errno, "cannot create %s (TMPDIR names its folder)", path);
    unlink(path);
    return OK;
}

Status verification_take_tested(void *context, const NodePiece *piece)
{
    Verification *verification = context;
    if (piece->is_first) {
        NodeCheck check = {piece->whole, piece->port, piece->order, .place = verification->file_size};
        check.tested.name = arena_string(verification->arena, piece->whole.name, strlen(piece->whole.name));
        LIST_PUSH(verification->arena, verification->checks, check);
    }
    Bytes bytes = {piece->elements.data, (size_t)tensor_bytes(&piece->elements)};
    verification->file_size += (int64_t)bytes.size;
    return file_write_open(verification->file, FILE_NAME, bytes);
}

/* Repeats pair in the order that they ran. */
static NodeCheck *find_partner(Verification *verification, const NodePiece *truth)
{
    NodeCheck *checks = verification->checks.items;
    while (verification->first_unpaired < verification->checks.count &&
           checks[verification->first_unpaired].is_paired)
        verification->first_unpaired++;
    for (int i = verification->first_unpaired; i < verification->checks.count; i++)
        if (!checks[i].is_paired && checks[i].port == truth->port &&
            !strcmp(checks[i].tested.name, truth->whole.name))
            return &checks[i];
    return NULL;
}

static void pair_with(NodeCheck *check, const Tensor *truth)
{
    check->is_paired = true;
    check->is_same_size =
        check->tested.type == truth->type && tensor_count(&check->tested) == tensor_count(truth);
}

static void add_elements(NodeCheck *check, const Tensor *truth, const Tensor *tested)
{
    int64_t count = tensor_count(tested);
    for (int64_t index = 0; index < count; index++)
        difference_add(&check->difference, element_value(truth, index), element_value(tested, index));
}

static Status add_piece(Arena *arena, int file, NodeCheck *check, const NodePiece *truth)
{
    Tensor tested = truth->elements;
    size_t size = (size_t)tensor_bytes(&tested);
    tested.data = arena_alloc(arena, size);
    if (pread(file, tested.data, size, check->place + truth->offset) != (ssize_t)size)
        return status_error(STATUS_DATA_LOSS, "cannot read back %s", FILE_NAME);
    add_elements(check, &truth->elements, &tested);
    return OK;
}

Status verification_take_truth(void *context, const NodePiece *piece)
{
    Verification *verification = context;
    if (piece->is_first)
        verification->current = find_partner(verification, piece);
    NodeCheck *check = verification->current;
    if (check && piece->is_first) {
        pair_with(check, &piece->whole);
        progress_count(++verification->paired_count, verification->checks.count);
    }
    if (!check || !check->is_same_size)
        return OK;
    Arena arena = {0};
    Status status = add_piece(&arena, verification->file, check, piece);
    arena_free(&arena);
    return status;
}

Status verification_check_outputs(Arena *arena, const ComputeResult *tested, const ComputeResult *truth,
                                  NodeChecks *checks)
{
    for (size_t index = 0; index < compute_result_output_count(tested); index++) {
        NodeCheck check = {0};
        TRY(output_view(compute_result_output(tested, index), &check.tested));
        const ComputeTensor *partner = compute_result_find(truth, check.tested.name);
        Tensor expected = {0};
        if (partner) {
            TRY(output_view(partner, &expected));
            pair_with(&check, &expected);
        }
        if (check.is_same_size)
            add_elements(&check, &expected, &check.tested);
        check.tested.name = arena_format(arena, "%s", check.tested.name);
        check.tested.data = NULL;
        LIST_PUSH(arena, *checks, check);
    }
    return OK;
}

Verdict node_check_verdict(const NodeCheck *check, double threshold)
{
    return check->is_same_size ? difference_verdict(&check->difference, threshold) : VERDICT_ABNORMAL;
}

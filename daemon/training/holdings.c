#include "daemon/training/holdings.h"

#include <string.h>

#include "backends/buffer.h"

static int moment_count(const Training *training)
{
    return optimizer_moment_count(training->settings.optimizer);
}

/* ---- The image ---- */

int64_t image_moment_offset(const Training *training, int order)
{
    return training->learned_bytes + order * training->weight_bytes;
}

static void lay_out_image(Training *training)
{
    const Learned *learned = &training->learned;
    training->starts = NEW_ARRAY(&training->learned_arena, int64_t, learned->tensors.count);
    for (int i = 0; i < learned->tensors.count; i++) {
        training->starts[i] =
            region_place(&training->learned_bytes, tensor_bytes(&learned->tensors.items[i]));
        if (i < learned->weight_count)
            training->weight_bytes = training->learned_bytes;
    }
}

Status image_take(Training *training)
{
    return status_context(caller_take_region(training->caller,
                                             image_moment_offset(training, moment_count(training)),
                                             &training->image),
                          "the training's state");
}

static void describe_tensor(Training *training, TrainingState *state, StateRole role, int place, int64_t base)
{
    Tensor tensor = training->learned.tensors.items[place];
    tensor.data = (char *)training->image->memory.data + base + training->starts[place];
    LIST_PUSH(&training->scratch, state->tensors, (StateTensor){role, tensor});
}

TrainingState image_describe(Training *training, bool with_moments)
{
    TrainingState state = training->progress;
    int weight_count = training->learned.weight_count;
    for (int i = 0; i < training->learned.tensors.count; i++)
        describe_tensor(training, &state, i < weight_count ? STATE_WEIGHT : STATE_STATISTIC, i, 0);
    for (int order = 0; with_moments && order < moment_count(training); order++)
        for (int i = 0; i < weight_count; i++)
            describe_tensor(training, &state, STATE_FIRST_MOMENT + order, i,
                            image_moment_offset(training, order));
    return state;
}

void image_copy_shared(const Training *training, bool to_board)
{
    if (!training_is_divided(training))
        return;
    char *image = training->image->memory.data;
    char *shared = (char *)training->board->memory.data + board_learned_offset(training, training->side);
    memcpy(to_board ? shared : image, to_board ? image : shared, (size_t)training->learned_bytes);
}

/* ---- What devices keep ---- */

static Status add_holding(Replica *replica, int64_t offset, const Tensor *type)
{
    Training *training = replica->training;
    LIST_PUSH(&training->learned_arena, replica->holdings, (Holding){.offset = offset});
    Holding *holding = &replica->holdings.items[replica->holdings.count - 1];
    for (int side = 0; side < COUNT_OF(holding->sides); side++)
        TRY(status_context(kept_create(&training->daemon->fleet.kept, &training->caller->client->tenant,
                                       replica->station, type, &holding->sides[side]),
                           "the training's state"));
    return OK;
}

static Status hold_everything(Replica *replica)
{
    const Training *training = replica->training;
    const Learned *learned = &training->learned;
    for (int i = 0; i < learned->tensors.count; i++)
        TRY(add_holding(replica, training->starts[i], &learned->tensors.items[i]));
    for (int order = 0; order < moment_count(training); order++)
        for (int i = 0; i < learned->weight_count; i++)
            TRY(add_holding(replica, image_moment_offset(training, order) + training->starts[i],
                            &learned->tensors.items[i]));
    return OK;
}

/* Shards cut across tensors, and take in the gaps between them, which nothing else reads. */
static Status hold_shard(Replica *replica)
{
    const Training *training = replica->training;
    int64_t lines = training->weight_bytes / BUFFER_ALIGNMENT;
    int64_t begin = lines * replica->index / training->replicas.count * BUFFER_ALIGNMENT;
    int64_t end = lines * (replica->index + 1) / training->replicas.count * BUFFER_ALIGNMENT;
    Tensor shard = {.type = DTYPE_F32, .rank = 1, .shape = {(end - begin) / dtype_size(DTYPE_F32)}};
    for (int order = 0; begin < end && order < moment_count(training); order++)
        TRY(add_holding(replica, image_moment_offset(training, order) + begin, &shard));
    return OK;
}

Status holdings_create(Training *training)
{
    lay_out_image(training);
    FOR_EACH (replica, training->replicas)
        TRY(training_is_divided(training) ? hold_shard(replica) : hold_everything(replica));
    return OK;
}

void holdings_release(Replica *replica)
{
    FOR_EACH (holding, replica->holdings)
        for (int side = 0; side < COUNT_OF(holding->sides); side++)
            kept_release(holding->sides[side]);
}

static Status copy_next_holdings(Training *training)
{
    int place = training->copying.next++;
    Phase *next = training->copying.then;
    FOR_EACH (replica, training->replicas) {
        if (place >= replica->holdings.count ||
            replica->holdings.items[place].offset >= training->copying.end)
            continue;
        const Holding *holding = &replica->holdings.items[place];
        KeptBuffer buffer = holding->sides[training->side]->buffer;
        caller_start_run(training->caller, &replica->run);
        replica->run.copy = (CopyCommand){
            buffer, training->image, 0, buffer.bytes, training->copying.to_devices, holding->offset};
        TRY(training_submit(replica));
        next = copy_next_holdings;
    }
    return training_then(training, next);
}

static Status start_copying(Training *training, bool to_devices, bool with_moments, Phase *next)
{
    training->copying.next = 0;
    training->copying.to_devices = to_devices;
    training->copying.end = with_moments ? INT64_MAX : training->learned_bytes;
    training->copying.then = next;
    return copy_next_holdings(training);
}

Status holdings_load(Training *training, Phase *next)
{
    return start_copying(training, true, true, next);
}

Status holdings_fetch(Training *training, bool with_moments, Phase *next)
{
    return start_copying(training, false, with_moments, next);
}

/* ---- The board ---- */

int64_t board_learned_offset(const Training *training, int side)
{
    return side * training->learned_bytes;
}

int64_t board_gradient_offset(const Training *training, int part)
{
    return board_learned_offset(training, 2 + part);
}

int64_t board_area_offset(const Training *training, int part)
{
    int64_t end =
        training_is_divided(training) ? board_gradient_offset(training, training->replicas.count) : 0;
    for (int earlier = 0; earlier < part; earlier++)
        region_place(&end, training->area_bytes);
    return end;
}

/* Only a step's first runs can need a larger area, so nothing else on the board is still wanted. */
static Status move_shared(Training *training)
{
    int64_t offset = board_learned_offset(training, training->side);
    memcpy((char *)training->new_board->memory.data + offset, (char *)training->board->memory.data + offset,
           (size_t)training->learned_bytes);
    return OK;
}

static Status change_board(Training *training)
{
    training_give_back(training, &training->board);
    training->board = training->new_board;
    training->new_board = NULL;
    return training_then(training, training->copying.then);
}

Status board_reserve(Training *training, int64_t area_bytes, Phase *next)
{
    if (area_bytes > training->area_bytes)
        training->area_bytes = area_bytes;
    int64_t bytes = board_area_offset(training, training->replicas.count);
    if (training->board && bytes <= (int64_t)training->board->memory.size)
        return training_then(training, next);
    if (!training_is_divided(training))
        training_give_back(training, &training->board);
    TRY(caller_take_region(training->caller, bytes, &training->new_board));
    training->copying.then = next;
    return training->board ? training_offload(training, move_shared, change_board) : change_board(training);
}

/* A ModelInferRequest as gRPC delivers it, read against an op's signature and then compiled. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/service/invocation.h"
#include "tests/fuzz/calls.h"

enum { MAX_REQUEST = 1 << 20, REGION_BYTES = 4096 };

static const char source[] = "op f(x: T[n, m], places: i64[p]; window = 2, scale = 0.5, flip = false)\n"
                             "    -> (y: T[n], z: T[p, m / window]) {\n"
                             "  y[i] = sum[k < m](x[i, k])\n"
                             "  z[i, j] = max[k < window](x[places[i], j * window + k])\n"
                             "}\n";

static Function *the_function(void)
{
    static Function function = {.kind = FUNCTION_OP};
    FileContents contents;
    SourceFile file = {"f.op", source, sizeof source - 1};
    if (!function.signature.name) {
        fuzz_require(describe_file(&function.arena, FUNCTION_OP, file, "", &contents));
        function.signature = contents.functions.items[0];
    }
    return &function;
}

/* The client has one region of shared memory, of zeros. */
static Routes the_routes(void)
{
    static Client client;
    static Loan loan = {
        .id = 1, .owner = {&client}, .name = "region", .size = REGION_BYTES, .file = -1, .uses = 1};
    static Loans loans = {.first = &loan};
    if (loan.file < 0 && ftruncate(loan.file = memfd_create("region", 0), REGION_BYTES) != 0)
        fuzz_require(status_error(STATUS_UNAVAILABLE, "cannot make shared memory"));
    return (Routes){&loans, .owner = loan.owner};
}

/* gRPC may cut a message anywhere. */
static RpcSpan cut_in_slices(Arena *arena, Dice *dice, Bytes input)
{
    grpc_slice *slices = NEW_ARRAY(arena, grpc_slice, input.size + 1);
    int longest = dice_roll(dice, 2) ? 9 : MAX_REQUEST;
    for (size_t at = 0, count = 0; at < input.size;) {
        size_t wanted = 1 + (size_t)dice_roll(dice, longest),
               size = wanted < input.size - at ? wanted : input.size - at;
        slices[count++] =
            grpc_slice_from_static_buffer(arena_copy(arena, (const char *)input.data + at, size), size);
        at += size;
    }
    return (RpcSpan){slices, 0, input.size};
}

/* Explain and Bench need no data, so their shapes can be of any size. */
static Status read_request(Arena *arena, const RpcMessage *request, Invocation *invocation)
{
    DataNeed need = invocation->message->id[0] ? DATA_OPTIONAL : DATA_REQUIRED;
    TRY(invocation_read_parameters(arena, invocation));
    invocation->handles.count = 0;
    TRY(invocation_read_inputs(arena, &request->raw, need, invocation));
    invocation_pass_attributes(arena, invocation);
    return invocation_read_outputs(arena, invocation);
}

static Status run(Arena *arena, Bytes input)
{
    Dice dice = dice_for(input);
    RpcMessage request;
    RpcMessageType type = {fuzz_target.message, RAW_INPUTS_FIELD};
    TRY(rpc_message_unpack(arena, cut_in_slices(arena, &dice, input), type, MAX_REQUEST, &request));

    Function *function = the_function();
    function->snapshot = &(Snapshot){0};
    Invocation invocation = {.message = request.fields,
                             .function = function,
                             .signature = function->signature,
                             .call = {FUNCTION_OP, {"f.op", source, sizeof source - 1}, "f"},
                             .routes = the_routes(),
                             .fuse = true,
                             .automatic_schedule = true,
                             .schedule.name = "schedule"};
    TRY(read_request(arena, &request, &invocation));
    Target target = dice_roll(&dice, 4) ? target_for_isa(ISA_AVX2) : target_for_cuda(90);
    CompileTask task = invocation_task(&invocation, target_kind_name(target.kind), &target);
    return compile_and_bind(arena, &task.request);
}

const FuzzTarget fuzz_target = {run, &inference__model_infer_request__descriptor};

/* gRPC's server reflection. Versions v1 and v1alpha have the same messages. */
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "daemon/watch/descriptors.h"
#include "proto/reflection.pb-c.h"

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name##_RESPONSE

enum { LARGEST_REQUEST = 4096 };

typedef Grpc__Reflection__V1__ServerReflectionRequest Request;
typedef Grpc__Reflection__V1__ServerReflectionResponse Response;
typedef LIST(ProtobufCBinaryData) Files;

static void give_services(Arena *arena, Response *response)
{
    ServiceNames names = service_names(arena);
    Grpc__Reflection__V1__ListServiceResponse *list =
        wire_message(arena, &grpc__reflection__v1__list_service_response__descriptor);
    WIRE_REPEAT(arena, list, service, &grpc__reflection__v1__service_response__descriptor, names.count);
    for (int i = 0; i < names.count; i++)
        list->service[i]->name = wire_text(names.items[i]);
    response->message_response_case = GIVES(LIST_SERVICES);
    response->list_services_response = list;
}

static void add_with_imports(Arena *arena, FieldReader file, Files *files)
{
    LIST_PUSH(arena, *files, (ProtobufCBinaryData){field_reader_size(file), (uint8_t *)file.at});
    for (FieldReader import; descriptors_next_import(&file, &import);)
        add_with_imports(arena, import, files);
}

static void give_file(Arena *arena, FieldReader file, Response *response)
{
    Files files = {0};
    add_with_imports(arena, file, &files);
    response->message_response_case = GIVES(FILE_DESCRIPTOR);
    response->file_descriptor_response =
        wire_message(arena, &grpc__reflection__v1__file_descriptor_response__descriptor);
    response->file_descriptor_response->n_file_descriptor_proto = (size_t)files.count;
    response->file_descriptor_response->file_descriptor_proto = files.items;
}

static void give_no_extensions(Arena *arena, char *type, Response *response)
{
    response->message_response_case = GIVES(ALL_EXTENSION_NUMBERS);
    response->all_extension_numbers_response =
        wire_message(arena, &grpc__reflection__v1__extension_number_response__descriptor);
    response->all_extension_numbers_response->base_type_name = type;
}

static void give_error(Arena *arena, StatusCode code, const char *message, Response *response)
{
    response->message_response_case = GIVES(ERROR);
    response->error_response = wire_message(arena, &grpc__reflection__v1__error_response__descriptor);
    response->error_response->error_code = (int32_t)code;
    response->error_response->error_message = wire_text(message);
}

static void answer(Arena *arena, const Request *request, Response *response)
{
    FieldReader file;
    int asked = (int)request->message_request_case;
    if (asked == ASKS(LIST_SERVICES))
        give_services(arena, response);
    else if ((asked == ASKS(FILE_BY_FILENAME) && descriptors_find_file(request->file_by_filename, &file)) ||
             (asked == ASKS(FILE_CONTAINING_SYMBOL) &&
              descriptors_find_symbol(request->file_containing_symbol, &file)))
        give_file(arena, file, response);
    else if (asked == ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE) &&
             descriptors_find_symbol(request->all_extension_numbers_of_type, &file))
        give_no_extensions(arena, request->all_extension_numbers_of_type, response);
    else if (asked == ASKS(_NOT_SET))
        give_error(arena, STATUS_INVALID_ARGUMENT, "the request asks for nothing", response);
    else
        give_error(arena, STATUS_NOT_FOUND, "this server has no such file, symbol or extension", response);
}

static void read_on(void *call)
{
    rpc_call_read_next(call);
}

static void on_cancel(void *call)
{
    rpc_fail(call, rpc_cancelled());
}

Status handle_reflection(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    if (!request) {
        rpc_finish(call);
        return OK;
    }
    if (protobuf_c_message_get_packed_size(request->fields) > LARGEST_REQUEST)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a request for reflection may have %d bytes",
                            LARGEST_REQUEST);
    rpc_call_set_owner(call, call, on_cancel);
    Arena arena = {0};
    Response response = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
    response.original_request = (Request *)request->fields;
    response.valid_host = response.original_request->host;
    answer(&arena, request->fields, &response);
    Status failure = rpc_call_send(call, &response.base, read_on);
    arena_free(&arena);
    return failure;
}

#include "daemon/clients/audit.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/clients/gate.h"
#include "daemon/service/methods.h"
#include "daemon/watch/ration.h"

enum { LONGEST_NAME = 128, LONGEST_REASON = 512 };

#define UNRATIONED RATION_COUNT

typedef struct {
    const char *event; /* NULL if there is nothing to say */
    const char *verb;
    RationKind ration;
} Occasion;

/* ---- What kind of line a call gets ---- */

/* These reach beyond the caller's own things only if it is an admin. */
static bool administers(const RpcMethod *method)
{
    RpcHandler *handle = method->handle;
    return (method->access == ACCESS_ADMIN && handle != handle_list_cache) || handle == handle_cancel ||
           handle == handle_repository_model_load || handle == handle_repository_model_unload ||
           handle == handle_import_records || handle == handle_remove_records || handle == handle_tune;
}

static Occasion judge(const ClientTable *table, const Caller *caller, const RpcMethod *method,
                      StatusCode outcome)
{
    if (!method || (outcome == STATUS_UNAUTHENTICATED && !caller))
        return (Occasion){"refusal", "refused", RATION_STRANGER};
    if (outcome == STATUS_UNAUTHENTICATED || outcome == STATUS_PERMISSION_DENIED)
        return (Occasion){"refusal", "refused", RATION_DENIED};
    if (caller && caller->client->is_admin && administers(method))
        return (Occasion){"admin", outcome ? "failed" : "did", UNRATIONED};
    if (outcome == STATUS_RESOURCE_EXHAUSTED || outcome == STATUS_UNAVAILABLE)
        return (Occasion){"refusal", "refused", RATION_OVERLOAD};
    if (outcome)
        return (Occasion){"failure", "failed", RATION_FAILURE};
    if (administers(method) || method->handle == handle_upload || method->handle == handle_unload)
        return (Occasion){"change", "did", table->config->log.has_all_calls ? UNRATIONED : RATION_CHANGE};
    return (Occasion){table->config->log.has_all_calls ? "call" : NULL, "served", UNRATIONED};
}

/* ---- Its fields, each of which is NULL if it is not known ---- */

static const char *shorten(Arena *arena, const char *text, int most)
{
    return text && text[0] ? arena_format(arena, "%.*s", most, text) : NULL;
}

static const char *describe_peer(Arena *arena, const RpcPeer *peer)
{
    return peer->is_local ? arena_format(arena, "user %s", peer->user.name) : peer->address;
}

/* A call that was turned away at the gate may still have shown who it is. */
static const char *name_client(ClientTable *table, Arena *arena, RpcCall *call)
{
    const RpcPeer *peer = rpc_call_peer(call);
    if (caller_of(call))
        return caller_of(call)->client->name;
    if (!peer->is_local && !peer->address)
        return NULL;
    Identity identity = {0};
    pthread_mutex_lock(&table->lock);
    status_free(access_decide(arena, table->config, &table->trust, peer, ACCESS_CLIENT, &identity));
    const char *name = shorten(arena, identity.name, LONGEST_NAME);
    pthread_mutex_unlock(&table->lock);
    return name;
}

static const char *asked(Arena *arena, const RpcCall *call, const char *name)
{
    const ProtobufCMessage *request = rpc_call_request(call);
    const ProtobufCFieldDescriptor *field =
        request ? protobuf_c_message_descriptor_get_field_by_name(request->descriptor, name) : NULL;
    if (!field || field->label == PROTOBUF_C_LABEL_REPEATED)
        return NULL;
    const void *value = (const char *)request + field->offset;
    if (field->type == PROTOBUF_C_TYPE_UINT64 && *(const uint64_t *)value)
        return arena_format(arena, "%" PRIu64, *(const uint64_t *)value);
    return field->type == PROTOBUF_C_TYPE_STRING ? shorten(arena, *(char *const *)value, LONGEST_NAME) : NULL;
}

static const char *name_subject(Arena *arena, RpcCall *call)
{
    static const char *const fields[] = {"model_name", "name", "device", "client"};
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const char *subject = asked(arena, call, fields[i]);
        if (subject)
            return subject;
    }
    const Caller *caller = caller_of(call);
    return caller ? shorten(arena, caller->function ? caller->function : caller->uploaded_file, LONGEST_NAME)
                  : NULL;
}

static const char *spell_duration(Arena *arena, const Caller *caller)
{
    return caller ? arena_format(arena, "%.3f", (double)(clock_now() - caller->arrived_at) / MILLISECOND)
                  : NULL;
}

static void write_line(ClientTable *table, RpcCall *call, Occasion occasion, StatusCode outcome,
                       const char *message, const char *dropped)
{
    Arena arena = {0}; /* another thread may be using the call's */
    const RpcMethod *method = rpc_call_method(call);
    const char *name = method ? strrchr(method->path, '/') + 1 : NULL;
    const char *peer = describe_peer(&arena, rpc_call_peer(call));
    LogField fields[] = {
        {"event", occasion.event},
        {"request_id", rpc_call_id(call)},
        {"method", name},
        {"client", name_client(table, &arena, call)},
        {"peer", peer},
        {"code", status_code_name(outcome)},
        {"duration_ms", spell_duration(&arena, caller_of(call))},
        {"dropped", dropped[0] ? dropped : NULL},
        {"subject", name_subject(&arena, call)},
        {"id", asked(&arena, call, "id")},
        {"reason", shorten(&arena, message, LONGEST_REASON)},
    };
    const char *summary = arena_format(&arena, "%s %s%s%s", occasion.verb, name ? name : "a call",
                                       peer ? " from " : "", peer ? peer : "");
    log_event(outcome ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, summary, fields, COUNT_OF(fields));
    arena_free(&arena);
}

void audit_witness(void *context, RpcCall *call, StatusCode outcome, const char *message)
{
    ClientTable *table = context;
    if (outcome)
        atomic_fetch_add(&table->audit.failures[outcome], 1);
    Occasion occasion = judge(table, caller_of(call), rpc_call_method(call), outcome);
    DroppedText dropped = "";
    if (occasion.event && (occasion.ration == UNRATIONED || ration_take(occasion.ration, dropped)))
        write_line(table, call, occasion, outcome, message, dropped);
}

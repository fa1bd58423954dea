#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "daemon/rpc/endpoint.h"

static Hash hash_bearer_token(const char *text, size_t size)
{
    static const char scheme[] = "Bearer ";
    const char *end = text + size;
    if (size < strlen(scheme) || strncasecmp(text, scheme, strlen(scheme)) != 0)
        return (Hash){0};
    for (text += strlen(scheme); text < end && *text == ' ';)
        text++;
    return hash_bytes(text, (size_t)(end - text));
}

static bool is_key(const char *key, size_t size, const char *wanted)
{
    return size == strlen(wanted) && strncasecmp(key, wanted, size) == 0;
}

static bool is_fit_for_id(const char *text, size_t size)
{
    enum { LONGEST_ID = 128 };
    for (size_t i = 0; i < size; i++)
        if (text[i] <= ' ' || text[i] > '~')
            return false;
    return size > 0 && size <= LONGEST_ID;
}

void rpc_peer_read_header(Arena *arena, RpcPeer *peer, const char *key, size_t key_size, const char *value,
                          size_t value_size)
{
    if (is_key(key, key_size, "authorization")) {
        peer->token = peer->has_token ? (Hash){0} : hash_bearer_token(value, value_size);
        peer->has_token = true;
    } else if (is_key(key, key_size, "compute-visible-devices")) {
        peer->visible_devices = arena_string(arena, value, value_size);
    } else if (is_key(key, key_size, REQUEST_ID_HEADER) && is_fit_for_id(value, value_size)) {
        peer->request_id = arena_string(arena, value, value_size);
    }
}

static void read_header(Arena *arena, const grpc_metadata *header, RpcPeer *peer)
{
    rpc_peer_read_header(arena, peer, (const char *)GRPC_SLICE_START_PTR(header->key),
                         GRPC_SLICE_LENGTH(header->key), (const char *)GRPC_SLICE_START_PTR(header->value),
                         GRPC_SLICE_LENGTH(header->value));
}

static void read_names(Arena *arena, const grpc_auth_context *context, const char *kind, RpcPeer *peer)
{
    grpc_auth_property_iterator names = grpc_auth_context_find_properties_by_name(context, kind);
    for (const grpc_auth_property *name; (name = grpc_auth_property_iterator_next(&names));)
        if (name->value_length > 0 && !memchr(name->value, '\0', name->value_length))
            LIST_PUSH(arena, peer->certificate_names, arena_string(arena, name->value, name->value_length));
}

static bool append_property(Text *text, const grpc_auth_context *context, const char *kind)
{
    grpc_auth_property_iterator found = grpc_auth_context_find_properties_by_name(context, kind);
    const grpc_auth_property *property = grpc_auth_property_iterator_next(&found);
    if (property)
        text_append(text, property->value, property->value_length);
    return property;
}

static void read_certificate(Arena *arena, grpc_call *call, RpcPeer *peer)
{
    grpc_auth_context *context = grpc_call_auth_context(call);
    Text chain = {.arena = arena};
    if (context && append_property(&chain, context, GRPC_X509_PEM_CERT_PROPERTY_NAME)) {
        append_property(&chain, context, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME);
        peer->certificate_chain = text_string(&chain);
        read_names(arena, context, GRPC_X509_CN_PROPERTY_NAME, peer);
        read_names(arena, context, GRPC_X509_SAN_PROPERTY_NAME, peer);
        read_names(arena, context, GRPC_X509_SUBJECT_PROPERTY_NAME, peer);
    }
    grpc_auth_context_release(context);
}

/* gRPC names a connection that we accepted "fd:N", and keeps N open while the call is held. */
RpcPeer endpoint_read_peer(Endpoint *endpoint, Arena *arena, grpc_call *call,
                           const grpc_metadata_array *headers)
{
    RpcPeer peer = {.listener = endpoint->listener};
    char *address = grpc_call_get_peer(call);
    if (endpoint->acceptor && strncmp(address, "fd:", 3) == 0)
        peer.is_local =
            lobby_find_user(&endpoint->lobby, (int)strtol(address + 3, NULL, 10), arena, &peer.user);
    if (!peer.is_local) {
        peer.address = arena_string(arena, address, strlen(address));
        read_certificate(arena, call, &peer);
    }
    gpr_free(address);
    for (size_t i = 0; i < headers->count; i++)
        read_header(arena, &headers->metadata[i], &peer);
    return peer;
}

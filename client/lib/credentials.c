#include "client/lib/credentials.h"

#include <grpc/grpc_security.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "common/file.h"

enum { LARGEST_PEM = 4 << 20, LONGEST_HEADER = 2048 };

/* ---- Headers ---- */

/* The message does not quote the value, which may be a secret. */
static Status add_header(Headers *headers, const char *key, const char *value, const char *what)
{
    bool is_legal = strlen(value) <= LONGEST_HEADER;
    for (const char *at = value; *at; at++)
        is_legal &= *at >= ' ' && *at <= '~';
    if (!is_legal)
        return status_error(STATUS_INVALID_ARGUMENT, "%s must be one short line of printable ASCII", what);
    headers->items[headers->count++] = (grpc_metadata){.key = grpc_slice_from_static_string(key),
                                                       .value = grpc_slice_from_static_string(value)};
    return OK;
}

Status credentials_make_headers(Arena *arena, const Settings *settings, Route route, Headers *out_headers)
{
    const char *token = settings->values[SETTING_TOKEN], *address = settings->values[SETTING_ADDRESS];
    const char *devices = settings->values[SETTING_VISIBLE_DEVICES];
    *out_headers = (Headers){0};
    if (token && route == ROUTE_CLEAR && !settings->is_insecure)
        return status_error(
            STATUS_FAILED_PRECONDITION,
            "the token would travel in clear to %s; use tls://%s, or allow it with --insecure "
            "(the setting `insecure`)",
            address, address);
    if (token)
        TRY(add_header(out_headers, "authorization", arena_format(arena, "Bearer %s", token), "the token"));
    return devices ? add_header(out_headers, "compute-visible-devices", devices, "COMPUTE_VISIBLE_DEVICES")
                   : OK;
}

/* ---- TLS. gRPC would report a bad file only as a failure to connect, so they are checked here. ---- */

static X509 *parse_certificate(const char *pem)
{
    BIO *source = BIO_new_mem_buf(pem, -1);
    X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, NULL);
    BIO_free(source);
    return certificate;
}

static Status read_certificate(Arena *arena, const char *path, const char **out_pem)
{
    Bytes text;
    TRY(file_read(arena, path, LARGEST_PEM, &text));
    *out_pem = text.data;
    X509 *certificate = parse_certificate(text.data);
    Status status =
        certificate ? OK : status_error(STATUS_INVALID_ARGUMENT, "%s has no certificate in PEM form", path);
    X509_free(certificate);
    return status;
}

static Status read_key(Arena *arena, const char *path, grpc_ssl_pem_key_cert_pair *pair)
{
    Bytes text;
    TRY(file_read(arena, path, LARGEST_PEM, &text));
    pair->private_key = text.data;
    BIO *source = BIO_new_mem_buf(text.data, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, ""); /* and so never asks for a password */
    X509 *certificate = parse_certificate(pair->cert_chain);
    const char *fault = !key ? "has no unencrypted private key in PEM form"
                        : !X509_check_private_key(certificate, key) ? "is not the key of `cert`"
                                                                    : NULL;
    X509_free(certificate);
    EVP_PKEY_free(key);
    BIO_free(source);
    return fault ? status_error(STATUS_INVALID_ARGUMENT, "%s %s", path, fault) : OK;
}

static Status make_tls_credentials(Arena *arena, const Settings *settings,
                                   grpc_channel_credentials **out_credentials)
{
    const char *ca = settings->values[SETTING_CA], *cert = settings->values[SETTING_CERT],
               *key = settings->values[SETTING_KEY];
    if (!cert != !key)
        return status_error(STATUS_INVALID_ARGUMENT, "`cert` and `key` go together; give both or neither");
    const char *roots = NULL; /* the system's */
    grpc_ssl_pem_key_cert_pair pair = {0};
    if (ca)
        TRY(status_context(read_certificate(arena, ca, &roots), "ca"));
    if (cert) {
        TRY(status_context(read_certificate(arena, cert, &pair.cert_chain), "cert"));
        TRY(status_context(read_key(arena, key, &pair), "key"));
    }
    *out_credentials = grpc_ssl_credentials_create(roots, cert ? &pair : NULL, NULL, NULL);
    return OK;
}

Status credentials_for_channel(const Settings *settings, Route route,
                               grpc_channel_credentials **out_credentials)
{
    const char *address = settings->values[SETTING_ADDRESS];
    if (route != ROUTE_TLS && route != ROUTE_UNIX && settings->expects_tls)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "`ca`, `cert` and `key` are for TLS; write the address as tls://%s", address);
    if (route != ROUTE_TLS) {
        *out_credentials = grpc_insecure_credentials_create();
        return OK;
    }
    Arena arena = {0};
    Status status = make_tls_credentials(&arena, settings, out_credentials);
    ERR_clear_error();
    arena_free(&arena);
    return status;
}

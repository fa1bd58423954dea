#include "config/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/file.h"

enum { MAX_PEM_BYTES = 4 << 20 };

typedef STACK_OF(X509) Certificates;

/* Without a passphrase, OpenSSL would ask the terminal for one. */
static char no_passphrase[] = "";

static void free_certificates(Certificates *certificates)
{
    sk_X509_pop_free(certificates, X509_free);
}

/* Gives none if any is damaged. */
static Certificates *parse_certificates(const char *text)
{
    Certificates *certificates = sk_X509_new_null();
    BIO *source = BIO_new_mem_buf(text, -1);
    for (X509 *next; (next = PEM_read_bio_X509(source, NULL, NULL, no_passphrase));)
        sk_X509_push(certificates, next);
    bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    while (!is_whole && sk_X509_num(certificates) > 0)
        X509_free(sk_X509_pop(certificates));
    ERR_clear_error();
    BIO_free(source);
    return certificates;
}

static EVP_PKEY *parse_key(const char *text)
{
    BIO *source = BIO_new_mem_buf(text, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, no_passphrase);
    ERR_clear_error();
    BIO_free(source);
    return key;
}

/* ---- The setting ---- */

static Status read_text(Arena *arena, const Node *node, const char **out_text)
{
    const char *path;
    Bytes bytes;
    TRY(value_read_path(arena, node, &path));
    TRY(status_context(file_read(arena, path, MAX_PEM_BYTES, &bytes), "%s:%d: %s", node->file, node->line,
                       node->key));
    *out_text = bytes.data;
    return OK;
}

static Status read_certificates(Arena *arena, const Node *node, void *out)
{
    const char **text = out;
    TRY(read_text(arena, node, text));
    Certificates *certificates = parse_certificates(*text);
    int count = sk_X509_num(certificates);
    free_certificates(certificates);
    if (count > 0)
        return OK;
    return node_error(node, "%s: %s does not hold certificates in PEM form", node->key, node->text);
}

static Status read_key(Arena *arena, const Node *node, void *out)
{
    const char **text = out;
    TRY(read_text(arena, node, text));
    EVP_PKEY *key = parse_key(*text);
    if (!key)
        return node_error(node, "key: %s does not hold a private key in PEM form, with no passphrase",
                          node->text);
    EVP_PKEY_free(key);
    return OK;
}

static bool is_pair(const TlsFiles *files)
{
    Certificates *certificates = parse_certificates(files->certificate);
    EVP_PKEY *key = parse_key(files->key);
    bool matches = X509_check_private_key(sk_X509_value(certificates, 0), key) == 1;
    ERR_clear_error();
    EVP_PKEY_free(key);
    free_certificates(certificates);
    return matches;
}

Status tls_read(Arena *arena, const Node *node, void *out)
{
    TlsFiles *files = out;
    Setting settings[] = {
        {"cert", read_certificates, &files->certificate},
        {"key", read_key, &files->key},
        {"client_ca", read_certificates, &files->client_ca},
    };
    TRY(value_read_settings(arena, node, settings, COUNT_OF(settings)));
    if (!files->certificate || !files->key)
        return node_error(node, "tls: needs both `cert` and `key`");
    return is_pair(files) ? OK
                          : node_error(node, "tls: `key` is not the key of the first certificate in `cert`");
}

/* ---- Callers ---- */

static int verify(Certificates *trusted, Certificates *shown)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    int error = X509_V_ERR_UNSPECIFIED;
    if (check && sk_X509_num(shown) > 0 &&
        X509_STORE_CTX_init(check, NULL, sk_X509_value(shown, 0), shown) == 1) {
        X509_STORE_CTX_set0_trusted_stack(check, trusted);
        X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_CLIENT);
        /* A team's authority may itself be issued by another, whose other certificates are not trusted. */
        X509_STORE_CTX_set_flags(check, X509_V_FLAG_PARTIAL_CHAIN);
        if (X509_verify_cert(check) == 1)
            error = X509_V_OK;
        else if (X509_STORE_CTX_get_error(check) != X509_V_OK)
            error = X509_STORE_CTX_get_error(check);
    }
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return error;
}

const char *tls_find_fault(const char *client_ca, const char *chain)
{
    Certificates *trusted = parse_certificates(client_ca), *shown = parse_certificates(chain);
    int error = verify(trusted, shown);
    free_certificates(trusted);
    free_certificates(shown);
    return error == X509_V_OK ? NULL : X509_verify_cert_error_string(error);
}

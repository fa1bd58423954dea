#include "daemon/http/tls.h"

#include <arpa/inet.h>
#include <gnutls/gnutls.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "common/text.h"
#include "daemon/owned.h"

struct HttpCredentials {
    Arena arena;
    gnutls_certificate_credentials_t handle;
    bool asks_for_certificate;
    int references;
};

static gnutls_datum_t datum_of(const char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static gnutls_session_t session_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

Status http_credentials_create(const TlsFiles *files, HttpCredentials **out_credentials)
{
    HttpCredentials *credentials = NEW_OWNED(HttpCredentials);
    credentials->references = 1;
    credentials->asks_for_certificate = files->client_ca;
    gnutls_datum_t certificate = datum_of(files->certificate), key = datum_of(files->key);
    int result = gnutls_certificate_allocate_credentials(&credentials->handle);
    if (result >= 0)
        result =
            gnutls_certificate_set_x509_key_mem(credentials->handle, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (result < 0) {
        http_credentials_release(credentials);
        return status_error(STATUS_INVALID_ARGUMENT, "TLS refuses the certificate: %s",
                            gnutls_strerror(result));
    }
    *out_credentials = credentials;
    return OK;
}

/* The handshake proves that a caller has its certificate's key. Whether to trust that is decided for each
 * call. */
HttpCredentials *http_credentials_use(HttpCredentials *credentials, struct MHD_Connection *connection)
{
    gnutls_session_t session = session_of(connection);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials->handle);
    if (credentials->asks_for_certificate)
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
    credentials->references++;
    return credentials;
}

void http_credentials_release(HttpCredentials *credentials)
{
    if (!credentials || --credentials->references > 0)
        return;
    if (credentials->handle)
        gnutls_certificate_free_credentials(credentials->handle);
    owned_free(credentials);
}

/* ---- A caller's certificate, read by OpenSSL so that its names are spelled as they are for gRPC ---- */

static void add_name(Arena *arena, RpcPeer *peer, const void *name, long length)
{
    if (length > 0 && !memchr(name, '\0', (size_t)length))
        LIST_PUSH(arena, peer->certificate_names, arena_string(arena, name, (size_t)length));
}

static void add_string(Arena *arena, RpcPeer *peer, const ASN1_STRING *string)
{
    unsigned char *text = NULL;
    int length = ASN1_STRING_to_UTF8(&text, string);
    add_name(arena, peer, text, length);
    OPENSSL_free(text);
}

static void add_alternative(Arena *arena, RpcPeer *peer, const GENERAL_NAME *name)
{
    if (name->type == GEN_DNS || name->type == GEN_EMAIL || name->type == GEN_URI)
        add_string(arena, peer, name->d.ia5);
    int size = name->type == GEN_IPADD ? ASN1_STRING_length(name->d.ip) : 0;
    char text[INET6_ADDRSTRLEN];
    if ((size == 4 || size == 16) &&
        inet_ntop(size == 4 ? AF_INET : AF_INET6, ASN1_STRING_get0_data(name->d.ip), text, sizeof text))
        add_name(arena, peer, text, (long)strlen(text));
}

static void add_names(Arena *arena, RpcPeer *peer, X509 *certificate)
{
    X509_NAME *subject = X509_get_subject_name(certificate);
    int common = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (common >= 0)
        add_string(arena, peer, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common)));

    GENERAL_NAMES *alternatives = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(alternatives); i++)
        add_alternative(arena, peer, sk_GENERAL_NAME_value(alternatives, i));
    GENERAL_NAMES_free(alternatives);

    BIO *printed = BIO_new(BIO_s_mem());
    char *text = NULL;
    if (printed && X509_NAME_print_ex(printed, subject, 0, XN_FLAG_RFC2253) > 0) {
        long length = BIO_get_mem_data(printed, &text);
        add_name(arena, peer, text, length);
    }
    BIO_free(printed);
}

void http_read_certificate(Arena *arena, struct MHD_Connection *connection, RpcPeer *peer)
{
    unsigned count = 0;
    const gnutls_datum_t *shown = gnutls_certificate_get_peers(session_of(connection), &count);
    if (!shown || count == 0)
        return;
    Text chain = {.arena = arena};
    gnutls_datum_t pem;
    for (unsigned i = 0; i < count && gnutls_pem_base64_encode2("CERTIFICATE", &shown[i], &pem) == 0; i++) {
        text_append(&chain, pem.data, pem.size);
        gnutls_free(pem.data);
    }
    peer->certificate_chain = text_string(&chain);
    const unsigned char *bytes = shown[0].data;
    X509 *first = d2i_X509(NULL, &bytes, shown[0].size);
    if (first)
        add_names(arena, peer, first);
    X509_free(first);
}

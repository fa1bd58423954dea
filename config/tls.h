/* A listener's `tls` setting, and the certificates that callers show it. */
#pragma once

#include "config/value.h"

/* The text of PEM files. */
typedef struct {
    const char *certificate, *key; /* NULL without TLS */
    const char *client_ca;         /* NULL unless certificates identify callers */
} TlsFiles;

ValueReader tls_read; /* TlsFiles, which are read and found to be usable */

/* NULL if the first certificate of `chain` is a valid client's, issued under `client_ca` through the others.
 * Otherwise a constant that says why not. */
const char *tls_find_fault(const char *client_ca, const char *chain);

#include "daemon/clients/client.h"

#include <fnmatch.h>

#include "daemon/clients/access.h"

bool client_may_see(const Client *client, const char *function)
{
    if (client->spec)
        FOR_EACH (glob, client->spec->models)
            if (fnmatch(*glob, function, 0) == 0)
                return true;
    return false;
}

Status client_permit_admin(const Client *client)
{
    return access_permit(client->spec, client->name, ACCESS_ADMIN);
}

Status client_permit_upload(const Client *client)
{
    return access_permit(client->spec, client->name, ACCESS_UPLOAD);
}

Status client_permit_native_kernels(const Client *client)
{
    return access_permit(client->spec, client->name, ACCESS_NATIVE_KERNELS);
}

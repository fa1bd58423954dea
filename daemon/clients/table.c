#include "daemon/clients/table.h"

#include <string.h>

static bool is_granted(const Station *station, const DeviceGrant *grant)
{
    return grant->name ? strcmp(station->name, grant->name) == 0
                       : strcmp(station->info.backend, grant->backend) == 0;
}

/* A NULL `grant` adds all. */
static void add_devices(const Fleet *fleet, const DeviceGrant *grant, DeviceView *view)
{
    for (int i = 0; i < fleet->count; i++) {
        const Station *station = fleet->stations[i];
        if (!station->is_removed && (!grant || is_granted(station, grant)))
            view_add(view, i, station->info.backend);
    }
}

static void configure(const ClientTable *table, Client *client, const ClientSpec *spec)
{
    client->spec = spec;
    client->is_admin = spec && spec->is_admin;
    client->devices = (DeviceView){0};
    if (!spec)
        return;
    client->priority = spec->priority;
    client->upload_quota = spec->upload_quota;
    client->max_uploads = spec->max_uploads;
    client->tenant.share.weight = spec->weight;
    client->tenant.memory_limit = spec->memory;
    if (spec->has_all_devices)
        add_devices(table->fleet, NULL, &client->devices);
    FOR_EACH (grant, spec->devices)
        add_devices(table->fleet, grant, &client->devices);
}

Client *client_table_find(const ClientTable *table, const char *name)
{
    int place = name_index_find(&table->names, name);
    return place < 0 ? NULL : table->clients.items[place];
}

static Client *add(ClientTable *table, const char *name)
{
    Client *client = NEW(&table->arena, Client);
    client->name = arena_string(&table->arena, name, strlen(name));
    TAILQ_INIT(&client->calls);
    name_index_add(&table->arena, &table->names, client->name, table->clients.count);
    LIST_PUSH(&table->arena, table->clients, client);
    return client;
}

Client *client_table_find_or_add(ClientTable *table, const Identity *identity)
{
    Client *client = client_table_find(table, identity->name);
    if (client)
        return client;
    pthread_mutex_lock(&table->lock);
    client = add(table, identity->name);
    configure(table, client, identity->spec);
    pthread_mutex_unlock(&table->lock);
    return client;
}

static bool has_only_members(const ClientSpec *spec)
{
    return spec->groups.count > 0 && spec->tokens.count + spec->certificates.count + spec->users.count == 0 &&
           !spec->is_anonymous;
}

/* The entry of "alice", or of "lab/USER". */
static const ClientSpec *find_spec(const Config *config, const char *name)
{
    size_t length = strcspn(name, "/");
    FOR_EACH (spec, config->clients)
        if (strncmp(spec->name, name, length) == 0 && !spec->name[length])
            return (name[length] ? spec->groups.count > 0 : !has_only_members(spec)) ? spec : NULL;
    return NULL;
}

Client *client_table_reserve(ClientTable *table, const char *name)
{
    return client_table_find_or_add(table, &(Identity){.name = name, .spec = find_spec(table->config, name)});
}

void client_table_update(ClientTable *table)
{
    FOR_EACH (client, table->clients)
        configure(table, *client,
                  strchr((*client)->name, '/') ? find_spec(table->config, (*client)->name) : NULL);
    FOR_EACH (spec, table->config->clients) {
        if (has_only_members(spec))
            continue;
        Client *client = client_table_find(table, spec->name);
        configure(table, client ? client : add(table, spec->name), spec);
    }
}

void client_table_open(ClientTable *table, const Config *config, Fleet *fleet)
{
    *table = (ClientTable){.config = config, .fleet = fleet, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&table->calls);
    client_table_update(table);
}

void client_table_close(ClientTable *table)
{
    arena_free(&table->arena);
}

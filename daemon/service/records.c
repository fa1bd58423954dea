/* ListRecords, RemoveRecords, ExportRecords and ImportRecords. A client reaches only its own shelf: even the
 * shared one would tell it the shapes of functions and the kinds of devices that it may not see. */
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "daemon/store/escape.h"
#include "daemon/tuning/format.h"
#include "proto/compute.pb-c.h"

static Book *book_of(void *daemon)
{
    return &((Daemon *)daemon)->book;
}

static const char *owner_of(Arena *arena, const RecordShelf *shelf)
{
    const char *name = shelf->owner ? unescape_name(arena, shelf->owner) : "";
    return name ? name : shelf->owner;
}

static Compute__V1__Record *describe_record(Arena *arena, const RecordShelf *shelf, const TunedRecord *record)
{
    Compute__V1__Record *message = wire_message(arena, &compute__v1__record__descriptor);
    message->id = wire_text(tuned_id(arena, record));
    message->client = utf8_for_reply(arena, owner_of(arena, shelf));
    message->target = wire_text(record->target);
    message->shape = wire_text(record->subject.shape);
    message->speedup = record->speedup;
    WIRE_REPEAT(arena, message, picks, &compute__v1__record__pick__descriptor, record->picks.count);
    for (int i = 0; i < record->picks.count; i++) {
        message->picks[i]->decision = wire_text(record->picks.items[i].decision);
        message->picks[i]->value = wire_text(record->picks.items[i].value);
    }
    return message;
}

Status handle_list_records(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)request;
    Arena *arena = rpc_call_arena(call);
    const Client *client = caller_of(call)->client;
    const RecordShelf *own = book_shelf_of(book_of(context), client);
    LIST(Compute__V1__Record *) messages = {0};
    FOR_EACH (shelf, book_of(context)->shelves)
        if (*shelf == own || client->is_admin)
            FOR_EACH (record, (*shelf)->set->records)
                LIST_PUSH(arena, messages, describe_record(arena, *shelf, record));
    Compute__V1__ListRecordsResponse response = COMPUTE__V1__LIST_RECORDS_RESPONSE__INIT;
    response.n_records = (size_t)messages.count;
    response.records = messages.items;
    rpc_reply(call, &response.base);
    return OK;
}

/* An admin may name any client that has a shelf, even one that the configuration has lost. */
static Status choose_shelf(Book *book, RpcCall *call, const char *name, RecordShelf **out_shelf)
{
    const Client *client = caller_of(call)->client;
    *out_shelf = book_shelf_of(book, client);
    if (!name[0] || (!client->is_admin && strcmp(name, client->name) == 0))
        return OK;
    TRY(client_permit_admin(client));
    const char *owner = escape_name(rpc_call_arena(call), name);
    FOR_EACH (shelf, book->shelves) {
        *out_shelf = *shelf;
        if ((*shelf)->owner && strcmp((*shelf)->owner, owner) == 0)
            return OK;
    }
    return status_error(STATUS_NOT_FOUND, "no client \"%s\" has records", name);
}

Status handle_export_records(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__ExportRecordsRequest *asked = request->fields;
    RecordShelf *shelf;
    TRY(choose_shelf(book_of(context), call, asked->client, &shelf));
    Bytes file = records_print(rpc_call_arena(call), shelf->set->records);
    Compute__V1__ExportRecordsResponse response = COMPUTE__V1__EXPORT_RECORDS_RESPONSE__INIT;
    response.file = (ProtobufCBinaryData){file.size, (uint8_t *)file.data};
    rpc_reply(call, &response.base);
    return OK;
}

static void on_changed(void *call, Status failure, int count)
{
    Compute__V1__RecordCount response = COMPUTE__V1__RECORD_COUNT__INIT;
    response.records = (uint32_t)count;
    if (failure)
        rpc_fail(call, failure);
    else
        rpc_reply(call, &response.base);
}

static Status start_change(Book *book, RpcCall *call, BookChange change)
{
    change.done = on_changed;
    change.owner = call;
    rpc_call_set_owner(call, call, NULL);
    book_change(book, change);
    return OK;
}

Status handle_import_records(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__ImportRecordsRequest *asked = request->fields;
    Bytes *file = NEW(rpc_call_arena(call), Bytes);
    *file = (Bytes){asked->file.data, asked->file.len};
    Book *book = book_of(context);
    return start_change(book, call, (BookChange){book_shelf_of(book, caller_of(call)->client), .file = file});
}

Status handle_remove_records(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__RemoveRecordsRequest *asked = request->fields;
    if (!asked->all == !asked->n_ids || asked->n_ids > MOST_RECORDS)
        return status_error(STATUS_INVALID_ARGUMENT, "give either up to %d records' ids, or `all`",
                            MOST_RECORDS);
    BookChange change = {.removes_all = asked->all};
    TRY(choose_shelf(book_of(context), call, asked->client, &change.shelf));
    for (size_t i = 0; i < asked->n_ids; i++)
        LIST_PUSH(rpc_call_arena(call), change.removed, asked->ids[i]);
    return start_change(book_of(context), call, change);
}

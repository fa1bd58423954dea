/* The records that tuning keeps. */
#include "client/lib/error.h"
#include "client/lib/reports.h"
#include "proto/compute.pb-c.h"

ComputeError *compute_list_records(ComputeClient *client, char **out_json)
{
    Compute__V1__ListRecordsRequest message = COMPUTE__V1__LIST_RECORDS_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_RECORDS, &message,
                        &compute__v1__list_records_response__descriptor, out_json);
}

ComputeError *compute_remove_records(ComputeClient *client, const char *owner, const char *const *ids,
                                     size_t id_count, char **out_json)
{
    Compute__V1__RemoveRecordsRequest message = COMPUTE__V1__REMOVE_RECORDS_REQUEST__INIT;
    message.client = (char *)owner;
    message.ids = (char **)ids;
    message.n_ids = id_count;
    return report_fetch(client, METHOD_REMOVE_RECORDS, &message, &compute__v1__record_count__descriptor,
                        out_json);
}

ComputeError *compute_clear_records(ComputeClient *client, const char *owner, char **out_json)
{
    Compute__V1__RemoveRecordsRequest message = COMPUTE__V1__REMOVE_RECORDS_REQUEST__INIT;
    message.client = (char *)owner;
    message.all = true;
    return report_fetch(client, METHOD_REMOVE_RECORDS, &message, &compute__v1__record_count__descriptor,
                        out_json);
}

ComputeError *compute_export_records(ComputeClient *client, const char *owner, char **out_text)
{
    Compute__V1__ExportRecordsRequest message = COMPUTE__V1__EXPORT_RECORDS_REQUEST__INIT;
    message.client = (char *)owner;
    Arena arena = {0};
    void *response = NULL;
    *out_text = NULL;
    Rpc rpc = {METHOD_EXPORT_RECORDS, &message, 1, &compute__v1__export_records_response__descriptor};
    Status status = client_call(client, &rpc, &arena, &response);
    if (!status)
        status = report_copy_text(((Compute__V1__ExportRecordsResponse *)response)->file, out_text);
    arena_free(&arena);
    return error_from_status(status);
}

ComputeError *compute_import_records(ComputeClient *client, const void *data, size_t size, char **out_json)
{
    Compute__V1__ImportRecordsRequest message = COMPUTE__V1__IMPORT_RECORDS_REQUEST__INIT;
    message.file = (ProtobufCBinaryData){size, (uint8_t *)data};
    return report_fetch(client, METHOD_IMPORT_RECORDS, &message, &compute__v1__record_count__descriptor,
                        out_json);
}

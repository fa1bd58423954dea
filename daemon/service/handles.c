/* The kept tensors that a request names, and the device to which they tie it. */
#include "daemon/service/invocation.h"

static bool asks_to_keep(const Invocation *invocation)
{
    FOR_EACH (choice, invocation->keeps)
        if (choice->keep)
            return true;
    return false;
}

static Status choose_home(Fleet *fleet, const Invocation *invocation, Station **out_home)
{
    if (invocation->handles.count == 0)
        return placement_choose_home(fleet, invocation->placement, out_home);
    const InputHandle *first = invocation->handles.items;
    const DeviceView *view = invocation->placement.view;
    Station *home = first->tensor->station;
    FOR_EACH (other, invocation->handles)
        if (other->tensor->station != home)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "input \"%s\" is kept on %s, and input \"%s\" on %s; put them on one device",
                                first->input, view_name(view, home->index), other->input,
                                view_name(view, other->tensor->station->index));
    if (invocation->placement.name && !invocation->placement.soft)
        TRY(status_context(placement_check_home(invocation->placement, home), "input \"%s\"", first->input));
    *out_home = home;
    return OK;
}

Status invocation_find_handles(Fleet *fleet, Invocation *invocation)
{
    const Caller *caller = invocation->caller;
    if (invocation->handles.count == 0 && !asks_to_keep(invocation))
        return OK;
    if (invocation->pins.count > 0)
        return status_error(
            STATUS_UNIMPLEMENTED,
            "a request with kept tensors runs where they are, and cannot pin nodes elsewhere");
    FOR_EACH (given, invocation->handles)
        TRY(status_context(
            kept_look_up(&fleet->kept, &caller->client->tenant, &caller->view, given->handle, &given->tensor),
            "input \"%s\" of %s", given->input, invocation->function->signature.name));
    TRY(choose_home(fleet, invocation, &invocation->home));
    invocation->placement.name = view_name(&caller->view, invocation->home->index);
    invocation->placement.soft = false;
    return OK;
}

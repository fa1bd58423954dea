#include "common/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { USER_RECORD_BYTES = 16 << 10, GROUP_RECORD_BYTES = 1 << 20, MAX_GROUPS = 1024 };

static bool parse_id(const char *text, id_t *out_id)
{
    unsigned long long number = strtoull(text, NULL, 10);
    *out_id = (id_t)number;
    return text[0] && !text[strspn(text, "0123456789")] && number < UINT32_MAX;
}

bool account_find_user(const char *name, id_t *out_user)
{
    if (parse_id(name, out_user))
        return true;
    char strings[USER_RECORD_BYTES];
    struct passwd record, *found = NULL;
    getpwnam_r(name, &record, strings, sizeof strings, &found);
    if (found)
        *out_user = record.pw_uid;
    return found;
}

bool account_find_group(const char *name, id_t *out_group)
{
    if (parse_id(name, out_group))
        return true;
    Arena arena = {0};
    struct group record, *found = NULL;
    getgrnam_r(name, &record, arena_alloc(&arena, GROUP_RECORD_BYTES), GROUP_RECORD_BYTES, &found);
    if (found)
        *out_group = record.gr_gid;
    arena_free(&arena);
    return found;
}

static void add_groups(Arena *arena, const struct passwd *user, AccountIds *groups)
{
    gid_t listed[MAX_GROUPS];
    int count = MAX_GROUPS;
    getgrouplist(user->pw_name, user->pw_gid, listed, &count);
    for (int i = 0; i < count && i < MAX_GROUPS; i++)
        if (!account_ids_have(*groups, listed[i]))
            LIST_PUSH(arena, *groups, listed[i]);
}

const char *account_describe(Arena *arena, id_t user, AccountIds *groups)
{
    char strings[USER_RECORD_BYTES];
    struct passwd record, *found = NULL;
    getpwuid_r(user, &record, strings, sizeof strings, &found);
    if (!found)
        return arena_format(arena, "%u", (unsigned)user);
    if (groups)
        add_groups(arena, &record, groups);
    return arena_format(arena, "%s", record.pw_name);
}

bool account_ids_have(AccountIds ids, id_t id)
{
    FOR_EACH (other, ids)
        if (*other == id)
            return true;
    return false;
}

#include "common/address.h"

#include <errno.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The XDG specification has a relative path ignored. */
static const char *folder_from_environment(const char *variable)
{
    const char *folder = getenv(variable);
    return folder && folder[0] == '/' ? folder : NULL;
}

static const char *home_folder(void)
{
    const char *home = folder_from_environment("HOME");
    if (home)
        return home;
    const struct passwd *account = getpwuid(geteuid());
    return account ? account->pw_dir : "";
}

const char *address_default_state_folder(Arena *arena)
{
    if (geteuid() == 0)
        return "/var/lib/computed";
    const char *state = folder_from_environment("XDG_STATE_HOME");
    return state ? arena_format(arena, "%s/computed", state)
                 : arena_format(arena, "%s/.local/state/computed", home_folder());
}

static const char *socket_in_state_folder(Arena *arena)
{
    return arena_format(arena, "%s/computed.sock", address_default_state_folder(arena));
}

const char *address_default_socket(Arena *arena)
{
    if (geteuid() == 0)
        return SYSTEM_SOCKET_PATH;
    const char *runtime = folder_from_environment("XDG_RUNTIME_DIR");
    return runtime ? arena_format(arena, "%s/computed/computed.sock", runtime)
                   : socket_in_state_folder(arena);
}

/* A socket's file outlives a daemon that was killed, so only a connection tells. */
static bool is_listening(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path, path, length + 1);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    bool listening = connect(probe, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN;
    close(probe);
    return listening;
}

const char *address_find_socket(Arena *arena)
{
    const char *paths[] = {address_default_socket(arena), socket_in_state_folder(arena), SYSTEM_SOCKET_PATH};
    for (int i = 0; i < COUNT_OF(paths); i++)
        if (is_listening(paths[i]))
            return paths[i];
    return paths[0];
}

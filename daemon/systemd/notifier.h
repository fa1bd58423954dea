/* Tells systemd how the daemon is: starting, ready, reloading or stopping. It also feeds the watchdog, from
 * the loop, so that a loop that hangs is noticed. */
#pragma once

typedef struct Notifier Notifier;
struct Daemon;

/* NULL unless NOTIFY_SOCKET is set. It looks at the daemon after each turn of the loop. */
Notifier *notifier_open(struct Daemon *daemon);

/* Says that the daemon is stopping, if it has not. Harmless to NULL, which it leaves. */
void notifier_close(Notifier **notifier);

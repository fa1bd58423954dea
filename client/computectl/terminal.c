#include "client/computectl/terminal.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/clock.h"

/* The other screen, no cursor, and no wrapping; and the reverse. */
static const char ENTER[] = "\033[?1049h\033[?25l\033[?7l", LEAVE[] = "\033[?7h\033[?25h\033[?1049l";

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

/* There is one terminal, so there is one of these. */
static struct {
    bool has_keys;
    struct termios before, during;
} terminal;

/* Safe in a signal handler. */
static void switch_to(const char *sequence, const struct termios *modes)
{
    if (write(STDOUT_FILENO, sequence, strlen(sequence)) > 0 && terminal.has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, modes);
}

/* It acts at once, since the program may be waiting for a daemon that never answers. */
static void on_signal(int number)
{
    switch_to(LEAVE, &terminal.before);
    if (number == SIGINT)
        _exit(EXIT_SUCCESS);
    if (number == SIGTSTP) {
        raise(SIGSTOP);
        switch_to(ENTER, &terminal.during);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void handle_signals(void (*handler)(int))
{
    for (int index = 0; index < COUNT_OF(SIGNALS); index++)
        sigaction(SIGNALS[index], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

void terminal_borrow(void)
{
    terminal.has_keys = tcgetattr(STDIN_FILENO, &terminal.before) == 0;
    terminal.during = terminal.before;
    terminal.during.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    terminal.during.c_cc[VMIN] = 1;
    terminal.during.c_cc[VTIME] = 0;
    handle_signals(on_signal);
    switch_to(ENTER, &terminal.during);
}

void terminal_give_back(void)
{
    switch_to(LEAVE, &terminal.before);
    handle_signals(SIG_DFL);
}

/* It writes over the last picture, since clearing first would flicker. */
void terminal_show(const char *text)
{
    struct winsize size;
    int rows = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : INT_MAX;
    fputs("\033[H", stdout);
    for (int row = 0; *text && row < rows; row++) {
        int length = (int)strcspn(text, "\n");
        printf("%s%.*s\033[K", row ? "\n" : "", length, text);
        text += length + (text[length] == '\n');
    }
    fputs("\033[J", stdout);
    fflush(stdout);
}

bool terminal_wait(int64_t nanoseconds)
{
    struct pollfd keys = {.fd = terminal.has_keys ? STDIN_FILENO : -1, .events = POLLIN};
    if (poll(&keys, 1, (int)(nanoseconds / MILLISECOND)) <= 0)
        return true;
    char key;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}

/* The whole screen, borrowed. It is given back even if a signal ends or stops the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void terminal_borrow(void);
void terminal_give_back(void);

/* Replaces what is shown. Lines that do not fit are cut. */
void terminal_show(const char *text);

/* Waits that long, or until a key is pressed. False if the key was q. */
bool terminal_wait(int64_t nanoseconds);

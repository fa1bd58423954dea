/* Blocks of memory for messages. A few large ones are kept between uses, because malloc would give their
 * pages back to the system, and each would be faulted in and cleared again. Any thread may call these. */
#pragma once

#include <stddef.h>

/* It is aligned as malloc's are, and may still hold what its last user left. NULL if there is no memory. */
void *spare_take(size_t bytes);
void spare_give_back(void *block); /* harmless to NULL */

/* Frees those that are kept. */
void spares_trim(void);

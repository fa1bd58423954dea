/* Every tuned record, and whose it is. Admins write on one shared shelf, which everybody's plans use. Any
 * other client has a shelf of its own, which wins over that one, and touches nobody else.
 *
 * A shelf is one file in state_dir/tuning. Changes are made one at a time and off the loop, and take effect
 * once they are on disk. */
#pragma once

#include <uv.h>

#include "daemon/clients/client.h"
#include "daemon/tuning/record_set.h"

enum { MOST_RECORDS = 4096 }; /* on a shelf */

typedef struct {
    const char *owner; /* a client's name as `escape_name` gives it; NULL for the shared shelf */
    const char *path;
    RecordSet *set;
    RecordSet *view;    /* those over the shared ones; NULL until it is wanted */
    bool is_unreadable; /* so its file must be set aside, and not replaced */
    bool is_later;      /* a later version wrote its file, which is never touched */
} RecordShelf;

typedef struct {
    Arena arena;
    uv_loop_t *loop;
    const char *folder;
    LIST(RecordShelf *) shelves; /* the shared one is first */
    TAILQ_HEAD(, BookEdit) edits;
} Book;

/* It logs what it cannot read. Close it once the loop has ended. */
void book_open(Book *book, uv_loop_t *loop, const char *state_dir);
void book_close(Book *book);

/* Where that client's changes go. */
RecordShelf *book_shelf_of(Book *book, const Client *client);

/* What its plans use. Retain it to keep it past this turn of the loop. */
RecordSet *book_view(Book *book, const Client *client);

/* It may add, or it may remove. */
typedef struct {
    RecordShelf *shelf;
    TunedRecords added; /* copied at once; they replace those of the same target and subject */
    const Bytes *file;  /* NULL, or records to add. This and `removed` are borrowed until `done` */
    Names removed;      /* by id; if one is not there, nothing changes */
    bool removes_all;

    /* May be NULL, and then a failure is logged. It is never called from within `book_change`. */
    void (*done)(void *owner, Status failure, int count);
    void *owner;
} BookChange;

void book_change(Book *book, BookChange change);

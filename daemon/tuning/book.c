#include "daemon/tuning/book.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/owned.h"
#include "daemon/store/escape.h"
#include "daemon/tuning/format.h"

#define CLIENT_PREFIX "client-"
#define SUFFIX ".json"

typedef struct BookEdit {
    Arena arena;
    uv_work_t work;
    Book *book;
    TAILQ_ENTRY(BookEdit) link;
    BookChange change;
    RecordSet *added, *result;
    int count;
    Status failure;
} BookEdit;

/* ---- Shelves ---- */

static RecordShelf *add_shelf(Book *book, const char *owner)
{
    Arena *arena = &book->arena;
    RecordShelf *shelf = NEW(arena, RecordShelf);
    shelf->owner = owner ? arena_format(arena, "%s", owner) : NULL;
    shelf->path = owner ? arena_format(arena, "%s/" CLIENT_PREFIX "%s" SUFFIX, book->folder, owner)
                        : arena_format(arena, "%s/shared" SUFFIX, book->folder);
    shelf->set = record_set_create((TunedRecords){0}, (TunedRecords){0});
    LIST_PUSH(arena, book->shelves, shelf);
    return shelf;
}

static void set_records(Book *book, RecordShelf *shelf, RecordSet *set)
{
    record_set_release(shelf->set);
    shelf->set = set;
    FOR_EACH (other, book->shelves) {
        if (*other == shelf || !shelf->owner) {
            record_set_release((*other)->view);
            (*other)->view = NULL;
        }
    }
}

static void read_shelf(Book *book, RecordShelf *shelf)
{
    Arena arena = {0};
    Bytes bytes;
    TunedRecords records = {0};
    Status failure = file_read(&arena, shelf->path, MOST_RECORD_FILE_BYTES, &bytes);
    if (!failure) {
        failure = records_parse(&arena, bytes, &records);
        shelf->is_later = status_code(failure) == STATUS_FAILED_PRECONDITION;
    }
    shelf->is_unreadable = failure && status_code(failure) != STATUS_NOT_FOUND;
    if (shelf->is_unreadable)
        log_warning("the records in %s are passed over: %s", shelf->path, status_message(failure));
    if (!failure)
        set_records(book, shelf, record_set_create(records, (TunedRecords){0}));
    status_free(failure);
    arena_free(&arena);
}

static void read_entry(Book *book, DIR *folder, const char *name)
{
    size_t start = strlen(CLIENT_PREFIX), end = strlen(name) - strlen(SUFFIX);
    if (strncmp(name, FILE_DRAFT_PREFIX, strlen(FILE_DRAFT_PREFIX)) == 0)
        unlinkat(dirfd(folder), name, 0);
    else if (strncmp(name, CLIENT_PREFIX, start) == 0 && end > start && strcmp(name + end, SUFFIX) == 0)
        read_shelf(book, add_shelf(book, arena_string(&book->arena, name + start, end - start)));
}

void book_open(Book *book, uv_loop_t *loop, const char *state_dir)
{
    *book = (Book){.loop = loop};
    TAILQ_INIT(&book->edits);
    book->folder = arena_format(&book->arena, "%s/tuning", state_dir);
    RecordShelf *shared = add_shelf(book, NULL);
    DIR *folder = opendir(book->folder);
    if (!folder)
        return;
    read_shelf(book, shared);
    for (const struct dirent *entry; (entry = readdir(folder));)
        read_entry(book, folder, entry->d_name);
    closedir(folder);
}

void book_close(Book *book)
{
    FOR_EACH (shelf, book->shelves) {
        record_set_release((*shelf)->set);
        record_set_release((*shelf)->view);
    }
    arena_free(&book->arena);
}

static RecordShelf *find_shelf(Book *book, const Client *client, bool may_add)
{
    if (client->is_admin || (book->shelves.count == 1 && !may_add))
        return book->shelves.items[0];
    Arena arena = {0};
    const char *owner = escape_name(&arena, client->name);
    RecordShelf *found = NULL;
    for (int i = 1; i < book->shelves.count && !found; i++)
        found = strcmp(book->shelves.items[i]->owner, owner) == 0 ? book->shelves.items[i] : NULL;
    if (!found)
        found = may_add ? add_shelf(book, owner) : book->shelves.items[0];
    arena_free(&arena);
    return found;
}

RecordShelf *book_shelf_of(Book *book, const Client *client)
{
    return find_shelf(book, client, true);
}

RecordSet *book_view(Book *book, const Client *client)
{
    RecordShelf *shelf = find_shelf(book, client, false), *shared = book->shelves.items[0];
    if (shelf == shared || shelf->set->records.count == 0)
        return shared->set;
    if (!shelf->view)
        shelf->view = record_set_create(shelf->set->records, shared->set->records);
    return shelf->view;
}

/* ---- An edit, off the loop. Only an edit replaces a shelf's set, so this one can read it. ---- */

static Status leave_out_removed(BookEdit *edit, TunedRecords *kept)
{
    const BookChange *change = &edit->change;
    Names found = {0};
    FOR_EACH (record, change->shelf->set->records) {
        const char *id = change->removed.count ? tuned_id(&edit->arena, record) : "";
        if (change->removes_all || names_contain(change->removed, id))
            LIST_PUSH(&edit->arena, found, id);
        else
            LIST_PUSH(&edit->arena, *kept, *record);
    }
    FOR_EACH (id, change->removed)
        if (!names_contain(found, *id))
            return status_error(STATUS_NOT_FOUND, "no record \"%s\" (`computectl records list` lists them)",
                                *id);
    edit->count += found.count;
    return OK;
}

static Status write_shelf(BookEdit *edit)
{
    RecordShelf *shelf = edit->change.shelf;
    if (shelf->is_later)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "the stored records are of a later version, and are left untouched; upgrade the "
                            "daemon, or move the file that its log names and restart it");
    Bytes bytes = records_print(&edit->arena, edit->result->records);
    if (edit->result->records.count > MOST_RECORDS || bytes.size > MOST_RECORD_FILE_BYTES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "you may keep %d records, in %d MiB; remove some",
                            MOST_RECORDS, MOST_RECORD_FILE_BYTES >> 20);
    TRY(file_make_folders(edit->book->folder, 0700));
    if (shelf->is_unreadable) {
        const char *aside =
            arena_format(&edit->arena, "%s.%" PRId64 ".aside", shelf->path, clock_calendar() / SECOND);
        if (rename(shelf->path, aside) != 0 && errno != ENOENT)
            return status_from_errno(errno, "cannot set %s aside", shelf->path);
        shelf->is_unreadable = false;
    }
    return file_publish_durably(shelf->path, bytes);
}

static Status make_edit(BookEdit *edit)
{
    TunedRecords added = edit->added->records, kept = {0};
    if (edit->change.file)
        TRY(records_parse(&edit->arena, *edit->change.file, &added));
    edit->count = added.count;
    TRY(leave_out_removed(edit, &kept));
    edit->result = record_set_create(added, kept);
    return edit->count ? write_shelf(edit) : OK;
}

static void work_on_edit(uv_work_t *work)
{
    BookEdit *edit = work->data;
    edit->failure = make_edit(edit);
}

/* ---- Taking turns ---- */

static void finish_edit(uv_work_t *work, int status)
{
    (void)status;
    BookEdit *edit = work->data;
    Book *book = edit->book;
    if (!edit->failure)
        set_records(book, edit->change.shelf, record_set_retain(edit->result));
    TAILQ_REMOVE(&book->edits, edit, link);
    if (!TAILQ_EMPTY(&book->edits))
        uv_queue_work(book->loop, &TAILQ_FIRST(&book->edits)->work, work_on_edit, finish_edit);
    if (edit->change.done)
        edit->change.done(edit->change.owner, edit->failure, edit->count);
    else
        log_failure(edit->failure);
    record_set_release(edit->added);
    record_set_release(edit->result);
    owned_free(edit);
}

void book_change(Book *book, BookChange change)
{
    BookEdit *edit = NEW_OWNED(BookEdit);
    edit->work.data = edit;
    edit->book = book;
    edit->change = change;
    edit->added = record_set_create(change.added, (TunedRecords){0});
    TAILQ_INSERT_TAIL(&book->edits, edit, link);
    if (edit == TAILQ_FIRST(&book->edits))
        uv_queue_work(book->loop, &edit->work, work_on_edit, finish_edit);
}

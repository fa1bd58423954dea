#include "daemon/clients/loans.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "daemon/descriptors.h"
#include "daemon/owned.h"

#define OBJECT_FOLDER "/dev/shm/"

enum { MOST_LOANS = 16384, MOST_FOR_ONE_OWNER = 1024, LONGEST_NAME = 255 };

bool loan_matches(const Loan *loan, LoanOwner owner, const char *name)
{
    return loan->owner.client == owner.client && loan->owner.user == owner.user &&
           (!name[0] || strcmp(loan->name, name) == 0);
}

Status loans_find(const Loans *loans, LoanOwner owner, const char *name, Loan **out_loan)
{
    for (*out_loan = loans->first; *out_loan; *out_loan = (*out_loan)->next)
        if (name[0] && loan_matches(*out_loan, owner, name))
            return OK;
    return status_error(STATUS_NOT_FOUND, "no shared memory region \"%s\"; register it first", name);
}

/* ---- Removing ---- */

static void close_file(uv_work_t *work)
{
    file_close(&((Loan *)work->data)->file);
}

static void free_closed(uv_work_t *work, int unused)
{
    (void)unused;
    owned_free(work->data);
}

Loan *loans_retain(const Loans *loans, uint64_t id)
{
    Loan *loan = loans->first;
    while (loan && loan->id != id)
        loan = loan->next;
    if (loan)
        loan->uses++;
    return loan;
}

/* Closing an object that has been unlinked frees all its pages, which takes a while. */
void loan_release(Loan *loan)
{
    if (--loan->uses > 0)
        return;
    loan->closing.data = loan;
    uv_queue_work(loan->loop, &loan->closing, close_file, free_closed);
}

void loans_remove(Loans *loans, LoanOwner owner, const char *name)
{
    for (Loan **link = &loans->first, *loan; (loan = *link);) {
        if (loan_matches(loan, owner, name) || !loan->owner.client->spec) {
            *link = loan->next;
            loan_release(loan);
        } else {
            link = &loan->next;
        }
    }
}

void loans_free(Loans *loans)
{
    for (Loan *loan; (loan = loans->first);) {
        loans->first = loan->next;
        close(loan->file);
        owned_free(loan);
    }
}

/* ---- Adding ---- */

/* Each holds a descriptor, and nobody must be able to use those up. */
static Status check_room(const Loans *loans, LoanOwner owner, const char *name)
{
    int most = descriptors_share(MOST_LOANS), all = 0, own = 0;
    for (const Loan *loan = loans->first; loan; loan = loan->next, all++) {
        if (loan_matches(loan, owner, name))
            return status_error(STATUS_ALREADY_EXISTS, "it is registered already; unregister it first");
        own += loan_matches(loan, owner, "");
    }
    if (own >= MOST_FOR_ONE_OWNER || own >= most - all)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the caller has %d regions, and there is no room for more; unregister some", own);
    return OK;
}

static Status check_object(const struct stat *object, const char *path, const Loan *loan)
{
    if (!S_ISREG(object->st_mode))
        return status_error(STATUS_INVALID_ARGUMENT, "%s is not a shared memory object", path);
    if (object->st_uid != loan->owner.user)
        return status_error(STATUS_PERMISSION_DENIED, "%s belongs to user %u, and the caller is user %u",
                            path, (unsigned)object->st_uid, (unsigned)loan->owner.user);
    uint64_t held = (uint64_t)object->st_size, offset = (uint64_t)loan->offset, size = (uint64_t)loan->size;
    if (offset > held || size > held - offset)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%" PRIu64 " bytes at offset %" PRIu64 " do not fit in %s, which has %" PRIu64,
                            size, offset, path, held);
    return OK;
}

/* It is judged before it is opened, so that no other user's file is, and again as it may have been replaced.
 */
static Status open_object(Loan *loan)
{
    const char *name = loan->key + strspn(loan->key, "/");
    if (!name[0] || strchr(name, '/') || strlen(loan->key) > NAME_MAX)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected a key as for shm_open, such as \"/input\", got \"%s\"", loan->key);
    const char *path = arena_format(&loan->arena, OBJECT_FOLDER "%s", name);
    struct stat object;
    if (lstat(path, &object) != 0)
        return status_from_errno(errno, "create it first, in the " OBJECT_FOLDER " that the daemon sees: %s",
                                 path);
    TRY(check_object(&object, path, loan));
    loan->file = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (loan->file < 0 && errno == EACCES)
        return status_error(STATUS_PERMISSION_DENIED,
                            "the daemon's user may not open %s; grant it access with `setfacl -m u:%u:rw %s`",
                            path, (unsigned)geteuid(), path);
    if (loan->file < 0 || fstat(loan->file, &object) != 0)
        return status_from_errno(errno, "cannot open %s", path);
    return check_object(&object, path, loan);
}

Status loans_add(Loans *loans, LoanOwner owner, const char *name, const char *key, uint64_t offset,
                 uint64_t size)
{
    if (!name[0] || strlen(name) > LONGEST_NAME)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a name of 1 to %d bytes", LONGEST_NAME);
    loans_remove(loans, (LoanOwner){0}, "");
    TRY(check_room(loans, owner, name));
    Loan *loan = NEW_OWNED(Loan);
    loan->id = ++loans->last_id;
    loan->owner = owner;
    loan->name = arena_format(&loan->arena, "%s", name);
    loan->key = arena_format(&loan->arena, "%s", key);
    loan->offset = (int64_t)offset;
    loan->size = (int64_t)size;
    loan->file = -1;
    loan->uses = 1;
    loan->loop = loans->loop;
    Status failure = open_object(loan);
    if (failure) {
        loan_release(loan);
        return failure;
    }
    loan->next = loans->first;
    loans->first = loan;
    return OK;
}

/* ---- Copying ---- */

static Status has_shrunk(const Loan *loan)
{
    return status_error(STATUS_FAILED_PRECONDITION,
                        "shared memory region \"%s\" has shrunk since it was registered; register it again",
                        loan->name);
}

Status loan_check(const Loan *loan, int64_t offset, int64_t size)
{
    struct stat object;
    bool holds = fstat(loan->file, &object) == 0 && object.st_size >= loan->offset + offset + size;
    return holds ? OK : has_shrunk(loan);
}

static Status copy(const Loan *loan, int64_t offset, int64_t size, char *data, bool writes)
{
    for (int64_t done = 0; done < size;) {
        off_t from = loan->offset + offset + done;
        ssize_t count = writes ? pwrite(loan->file, data + done, (size_t)(size - done), from)
                               : pread(loan->file, data + done, (size_t)(size - done), from);
        if (count == 0)
            return has_shrunk(loan);
        if (count < 0 && errno != EINTR)
            return status_from_errno(errno, "shared memory region \"%s\"", loan->name);
        done += count > 0 ? count : 0;
    }
    return OK;
}

Status loan_read(const Loan *loan, int64_t offset, int64_t size, void *data)
{
    return copy(loan, offset, size, data, false);
}

Status loan_write(const Loan *loan, int64_t offset, int64_t size, const void *data)
{
    return copy(loan, offset, size, (char *)data, true);
}

#include "client/computectl/dump_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/dump_reader.h"
#include "client/computectl/elements.h"
#include "client/computectl/npy.h"
#include "client/computectl/progress.h"
#include "common/file.h"

/* What is added to a stem must fit in 255 bytes too. */
enum { LONGEST_STEM = 200, HASH_DIGITS = 16 };

typedef struct {
    const char *folder;
    bool as_npy;
    Arena file_arena;
    const char *path;
    int file; /* -1 between tensors */
    int64_t file_count;
} Writer;

/* It has no `/`, and more always follows it, so it cannot be `..`. Nodes that share one differ in ORDER. */
static const char *file_stem(Arena *arena, const char *node)
{
    size_t length = strlen(node);
    char *stem = arena_string(arena, node, length);
    for (char *letter = stem; *letter; letter++)
        if (*letter == '/')
            *letter = '.';
        else if ((unsigned char)*letter < ' ' || *letter == '\x7f' || *letter == '\\')
            *letter = '_';
    if (length <= LONGEST_STEM)
        return stem;
    int kept = LONGEST_STEM - HASH_DIGITS - 1;
    while (kept > 0 && (stem[kept] & 0xC0) == 0x80) /* within a UTF-8 character */
        kept--;
    char hash[HASH_HEX_SIZE];
    hash_to_hex(hash_bytes(node, length), hash);
    return arena_format(arena, "%.*s~%.*s", kept, stem, HASH_DIGITS, hash);
}

static Status start_file(Writer *writer, const NodePiece *piece)
{
    Arena *arena = &writer->file_arena;
    arena_free(arena);
    writer->path = arena_format(arena, "%s/%s_output_%d_%" PRId64 "%s", writer->folder,
                                file_stem(arena, piece->whole.name), piece->port, piece->order,
                                writer->as_npy ? ".npy" : "");
    writer->file = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->file < 0)
        return status_from_errno(errno, "cannot create %s", writer->path);
    Tensor stored = piece->whole;
    stored.type = stored.type == DTYPE_BF16 ? DTYPE_F32 : stored.type;
    return writer->as_npy ? file_write_open(writer->file, writer->path, npy_encode(arena, &stored).header)
                          : OK;
}

static Bytes as_lines(Arena *arena, const Tensor *elements)
{
    Text text = {.arena = arena};
    for (int64_t index = 0; index < elements->shape[0]; index++) {
        element_print_exactly(&text, elements, index);
        text_append(&text, "\n", 1);
    }
    return bytes_of_text(&text);
}

static Status write_piece(void *context, const NodePiece *piece)
{
    Writer *writer = context;
    if (piece->is_first)
        TRY(start_file(writer, piece));
    Arena arena = {0};
    Bytes bytes =
        writer->as_npy ? npy_encode(&arena, &piece->elements).data : as_lines(&arena, &piece->elements);
    Status failure = file_write_open(writer->file, writer->path, bytes);
    arena_free(&arena);
    TRY(failure);
    if (piece->is_last) {
        file_close(&writer->file);
        writer->file_count++;
    }
    return OK;
}

static Status prepare_folder(const char *path)
{
    TRY(file_make_folders(path, 0777));
    DIR *folder = opendir(path);
    if (!folder)
        return status_from_errno(errno, "cannot read %s", path);
    Status status = OK;
    for (const struct dirent *entry; !status && (entry = readdir(folder));)
        if (fnmatch("*_output_[0-9]*_[0-9]*", entry->d_name, 0) == 0)
            status = status_error(STATUS_ALREADY_EXISTS,
                                  "%s already holds a dump (%s); remove it, or name another folder", path,
                                  entry->d_name);
    closedir(folder);
    return status;
}

static Status read_options(const char *const *options, Writer *writer)
{
    const char *format = options[OPTION_DUMP_FORMAT] ? options[OPTION_DUMP_FORMAT] : "text";
    *writer = (Writer){options[OPTION_DUMP], .as_npy = !strcmp(format, "npy"), .file = -1};
    if (!writer->folder || !*writer->folder)
        return status_error(STATUS_INVALID_ARGUMENT, "give the dump a folder, with --dump DIR");
    if (!writer->as_npy && strcmp(format, "text") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "--dump-format needs text or npy, got \"%s\"", format);
    return OK;
}

Status dump_folder_run(Session *session, const ComputeRequest *request, ComputeResult **out_result,
                       int64_t *out_file_count)
{
    Writer writer;
    TRY(session_misuse(session, read_options(session->arguments.options, &writer)));
    TRY(prepare_folder(writer.folder));
    progress_start("compiling, running and dumping");
    Status status = dump_read(session, request, 0, (PieceTaker){write_piece, &writer}, out_result);
    if (writer.file >= 0)
        unlink(writer.path);
    file_close(&writer.file);
    arena_free(&writer.file_arena);
    *out_file_count = writer.file_count;
    return status;
}

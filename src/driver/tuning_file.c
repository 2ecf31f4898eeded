/* A writer locks the file, copies it with its change, and renames the copy over it. So readers need
 * no lock, and a writer that is killed leaves the old file whole. */
#include "driver/tuning_file.h"

#include "base/error.h"
#include "base/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { FILE_MIB = 16, FILE_BYTES = FILE_MIB << 20, LINE_BYTES = 4096, FIELDS = 3 };

#define HEADING     "ptxgen tuning "
#define VERSION     "1"
#define COPY_SUFFIX ".ptxgen-new"

static const char byte_order_mark[] = "\xef\xbb\xbf", no_break_space[] = "\xc2\xa0";

struct reader {
    const char *path;
    FILE *file;
    int number; /* of the line */
    bool has_heading, has_ended;
    char line[LINE_BYTES + 1], words[LINE_BYTES + 1];
    struct tuning_entry entry; /* in `words`; all null if the line is no entry */
};

static ptx_status io_failure(const char *verb, const char *path)
{
    return FAIL(errno == ENOMEM ? PTX_ERROR_NO_MEMORY : PTX_ERROR_IO,
                "cannot %s the tuning file %s: %s", verb, path, strerror(errno));
}

static ptx_status damaged(const struct reader *reader, const char *fault)
{
    return FAIL(PTX_ERROR_INVALID, "the tuning file %s, line %d: %s", reader->path, reader->number,
                fault);
}

/* ---- Reading ---- */

/* A line ends with LF, CRLF or CR. */
static ptx_status read_line(struct reader *reader)
{
    int length = 0, c;
    reader->number++;
    while ((c = getc_unlocked(reader->file)) != EOF && c != '\n' && c != '\r') {
        if (c < ' ' && c != '\t')
            return damaged(reader, "a control character: the file is binary or UTF-16, not UTF-8");
        if (length == LINE_BYTES)
            return damaged(reader, "it is longer than 4096 bytes");
        reader->line[length++] = (char)c;
    }
    if (c == '\r' && (c = getc_unlocked(reader->file)) != '\n')
        ungetc(c, reader->file);
    reader->line[length] = '\0';
    reader->has_ended = c == EOF && !length;
    return ferror(reader->file) ? io_failure("read", reader->path) : PTX_OK;
}

/* Drops the blanks at each end and around bars, and makes one space of any others. */
static void tidy(const char *line, char *words)
{
    size_t length = 0;
    for (bool after_blank = false; *line; line++) {
        bool is_no_break = !strncmp(line, no_break_space, strlen(no_break_space));
        bool is_blank = *line == ' ' || *line == '\t' || is_no_break;
        line += is_no_break;
        if (!is_blank && after_blank && length && *line != '|' && words[length - 1] != '|')
            words[length++] = ' ';
        if (!is_blank)
            words[length++] = *line;
        after_blank = is_blank;
    }
    words[length] = '\0';
}

static ptx_status parse_entry(struct reader *reader)
{
    char *rest = reader->words, *fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        if (!(fields[i] = strsep(&rest, "|")) || !*fields[i])
            return damaged(reader, "expected \"GPU | problem | choice\"; mend or delete the line");
    reader->entry = (struct tuning_entry){fields[0], fields[1], fields[2]};
    return PTX_OK;
}

/* The heading may come again, so that files can be joined end to end. */
static ptx_status advance(struct reader *reader)
{
    reader->entry = (struct tuning_entry){0};
    TRY(read_line(reader));
    bool is_marked = !strncmp(reader->line, byte_order_mark, strlen(byte_order_mark));
    tidy(reader->line + (is_marked ? strlen(byte_order_mark) : 0), reader->words);
    if (!*reader->words || *reader->words == '#')
        return PTX_OK;
    if (!strncmp(reader->words, HEADING, strlen(HEADING))) {
        reader->has_heading = !strcmp(reader->words, HEADING VERSION);
        return reader->has_heading
                   ? PTX_OK
                   : damaged(reader, "this release reads only version " VERSION " of the format");
    }
    return reader->has_heading ? parse_entry(reader)
                               : damaged(reader, "expected \"" HEADING VERSION "\" first");
}

static ptx_status check_file(int descriptor, const char *path, struct stat *facts)
{
    if (fstat(descriptor, facts) != 0)
        return io_failure("read", path);
    if (!S_ISREG(facts->st_mode))
        return FAIL(PTX_ERROR_INVALID, "the tuning file %s is not a regular file", path);
    if (facts->st_size > FILE_BYTES)
        return FAIL(PTX_ERROR_INVALID, "the tuning file %s is larger than %d MiB", path, FILE_MIB);
    return PTX_OK;
}

/* Opening does not wait, as it would for a pipe. */
static FILE *open_file(const char *path, int flags)
{
    int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, DEFFILEMODE);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

static ptx_status read_entries(struct reader *reader, tuning_entry_fn *take, void *user)
{
    struct stat facts;
    TRY(check_file(fileno(reader->file), reader->path, &facts));
    while (!reader->has_ended) {
        TRY(advance(reader));
        if (reader->entry.gpu)
            TRY(take(user, &reader->entry));
    }
    return PTX_OK;
}

ptx_status tuning_file_read(const char *path, tuning_entry_fn *take, void *user)
{
    struct reader reader = {path, open_file(path, O_RDONLY)};
    if (!reader.file)
        return errno == ENOENT ? PTX_OK : io_failure("read", path);
    ptx_status status = read_entries(&reader, take, user);
    fclose(reader.file);
    return status;
}

/* ---- Writing ---- */

struct change {
    const struct tuning_entry *entry;
    const char *remark;
};

static bool is_replaced(const struct tuning_entry *old, const struct tuning_entry *entry)
{
    return old->gpu && entry && !strcmp(old->gpu, entry->gpu) &&
           !strcmp(old->problem, entry->problem);
}

static ptx_status write_copy(struct reader *reader, struct change change, FILE *copy)
{
    const struct tuning_entry *entry = change.entry;
    for (;;) {
        TRY(advance(reader));
        if (reader->has_ended)
            break;
        if (!is_replaced(&reader->entry, entry))
            fprintf(copy, "%s\n", reader->line);
    }
    if (!reader->has_heading)
        fputs(HEADING VERSION "\n", copy);
    if (entry)
        fprintf(copy, "%s | %s | %s | %s\n", entry->gpu, entry->problem, entry->choice,
                change.remark);
    if (ftell(copy) > FILE_BYTES)
        return FAIL(PTX_ERROR_IO, "the tuning file %s would pass %d MiB", reader->path, FILE_MIB);
    bool is_written = fflush(copy) == 0 && !ferror(copy) && fsync(fileno(copy)) == 0;
    return is_written ? PTX_OK : io_failure("write", reader->path);
}

/* A symbolic link stays one, and the file keeps its permissions. */
static ptx_status replace_locked(struct reader *reader, struct change change)
{
    struct stat facts;
    char target[PATH_MAX], copy_path[PATH_MAX + sizeof COPY_SUFFIX];
    TRY(check_file(fileno(reader->file), reader->path, &facts));
    if (!realpath(reader->path, target))
        return io_failure("write", reader->path);
    snprintf(copy_path, sizeof copy_path, "%s" COPY_SUFFIX, target);
    unlink(copy_path);
    FILE *copy = fopen(copy_path, "wxe");
    if (!copy)
        return io_failure("write", reader->path);
    fchmod(fileno(copy), facts.st_mode & ACCESSPERMS);
    ptx_status status = write_copy(reader, change, copy);
    if (status == PTX_OK && rename(copy_path, target) != 0)
        status = io_failure("write", reader->path);
    if (status != PTX_OK)
        unlink(copy_path);
    fclose(copy);
    return status;
}

static bool lock(FILE *file)
{
    int result;
    do
        result = flock(fileno(file), LOCK_EX);
    while (result != 0 && errno == EINTR);
    return result == 0;
}

static bool is_still_at(FILE *file, const char *path)
{
    struct stat opened, named;
    return fstat(fileno(file), &opened) == 0 && stat(path, &named) == 0 &&
           opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

ptx_status tuning_file_merge(const char *path, const struct tuning_entry *entry, const char *remark)
{
    char parents[PATH_MAX];
    snprintf(parents, sizeof parents, "%s", path);
    make_parents(parents);
    /* Whoever held the lock before may have put another file in this one's place. */
    for (bool is_done = false;;) {
        struct reader reader = {path, open_file(path, O_RDWR | O_CREAT)};
        if (!reader.file)
            return io_failure("write", path);
        ptx_status status = lock(reader.file) ? PTX_OK : io_failure("lock", path);
        if (status == PTX_OK && (is_done = is_still_at(reader.file, path)))
            status = replace_locked(&reader, (struct change){entry, remark});
        fclose(reader.file);
        if (is_done || status != PTX_OK)
            return status;
    }
}

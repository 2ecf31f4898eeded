/* Reads tables as editors and spreadsheets save them: split by tabs, commas or semicolons, quoted
 * as in RFC 4180, with any line ending, a byte-order mark and blank rows. */
#include "cli/table.h"

#include "check/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MIB = 16, FILE_BYTES = FILE_MIB << 20, LINE_BYTES = 4096 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

static bool load(struct table *table, size_t *size)
{
    FILE *file = fopen(table->origin.path, "rb");
    if (!file)
        return complain(table->origin, "%s", strerror(errno));
    table->text = check_resize(NULL, FILE_BYTES + 1);
    *size = fread(table->text, 1, FILE_BYTES + 1, file);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return complain(table->origin, "%s", strerror(error));
    if (*size > FILE_BYTES)
        return complain(table->origin, "the file is larger than %d MiB", FILE_MIB);
    table->text[*size] = '\0';
    return true;
}

static bool ends_line(const char *at)
{
    return at[0] == '\n' || (at[0] == '\r' && at[1] != '\n');
}

static bool require_text(const struct table *table, size_t size)
{
    struct origin origin = {table->origin.path, 1};
    for (size_t i = 0; i < size; i++) {
        if (table->text[i] == '\0')
            return complain(origin, "a zero byte: the file is UTF-16 or binary; save it as UTF-8");
        origin.line += ends_line(table->text + i);
    }
    return true;
}

/* The first one in the header, whose names hold none. */
static char find_delimiter(const char *text)
{
    text += strspn(text, " \t,;\"\r\n");
    text += strcspn(text, "\t,;\r\n");
    return (char)(*text == ',' || *text == ';' ? *text : '\t');
}

bool table_open(struct table *table, const char *path)
{
    *table = (struct table){.origin = {path}};
    size_t size = 0;
    if (!load(table, &size) || !require_text(table, size))
        return false;
    table->next = table->text;
    if (strncmp(table->text, byte_order_mark, strlen(byte_order_mark)) == 0)
        table->next += strlen(byte_order_mark);
    table->delimiter = find_delimiter(table->next);
    table->origin.line = 1;
    return true;
}

void table_close(struct table *table)
{
    free(table->text);
    table->text = NULL;
}

static bool at_end_of_cell(const struct table *table)
{
    return *table->next == table->delimiter || strchr("\r\n", *table->next);
}

static void skip_spaces(struct table *table)
{
    while (!at_end_of_cell(table) && isspace((unsigned char)*table->next))
        table->next++;
}

/* Copies the text between the quotes to `*end`, which it advances. */
static bool read_quoted(struct table *table, char **end)
{
    struct origin opened = table->origin;
    for (table->next++; table->next[0] != '"' || table->next[1] == '"'; table->next++) {
        if (*table->next == '\0')
            return complain(opened, "a quote is never closed");
        table->origin.line += ends_line(table->next);
        table->next += *table->next == '"';
        *(*end)++ = *table->next;
    }
    table->next++;
    skip_spaces(table);
    return at_end_of_cell(table) || complain(table->origin, "text follows a closing quote");
}

/* Control characters become spaces, so that a label cannot break the line that it is printed on. */
static char *tidy(char *cell, char *end)
{
    for (char *at = cell; at < end; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    while (end > cell && end[-1] == ' ')
        end--;
    *end = '\0';
    return cell + strspn(cell, " ");
}

/* Steps over what ends a cell, and tells whether the row goes on. */
static bool pass_end_of_cell(struct table *table)
{
    if (*table->next == '\0')
        return false;
    table->next += table->next[0] == '\r' && table->next[1] == '\n';
    table->origin.line += ends_line(table->next);
    return *table->next++ == table->delimiter;
}

static bool read_cell(struct table *table, char **cell, bool *more)
{
    skip_spaces(table);
    char *start = table->next, *end = start;
    if (*start == '"' && !read_quoted(table, &end))
        return false;
    for (; !at_end_of_cell(table); table->next++)
        end++;
    *more = pass_end_of_cell(table);
    *cell = tidy(start, end);
    return true;
}

static bool read_row(struct table *table, struct table_row *row)
{
    const char *start = table->next;
    *row = (struct table_row){table->origin};
    for (bool more = true; more; row->count++) {
        if (row->count == TABLE_COLUMNS)
            return complain(row->origin, "more than %d columns", TABLE_COLUMNS);
        if (!read_cell(table, &row->cells[row->count], &more))
            return false;
        if (table->next - start > LINE_BYTES)
            return complain(row->origin, "the line is longer than %d bytes", LINE_BYTES);
    }
    return true;
}

static bool is_blank(const struct table_row *row)
{
    for (int i = 0; i < row->count; i++)
        if (row->cells[i][0])
            return false;
    return true;
}

bool table_read(struct table *table, struct table_row *row)
{
    while (*table->next) {
        if (!read_row(table, row))
            return false;
        if (!is_blank(row))
            return true;
    }
    row->count = 0;
    return true;
}

/* Turns a table's rows into cases. Options supply the fields that it has no column for. */
#include "cli/cases.h"

#include "check/memory.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A spreadsheet may save empty columns. They have no name, and must stay empty. */
enum { UNNAMED = -1 };

/* A case takes about a kilobyte, however short its row is. */
enum { MOST_ROWS = 100000 };

struct header {
    int count;
    int fields[TABLE_COLUMNS];
    bool has[FIELD_COUNT];
};

static void append(struct cases *cases, const struct cli_case *item)
{
    if (cases->count == cases->capacity) {
        cases->capacity = 2 * cases->capacity + 1;
        cases->items = check_resize(cases->items, cases->capacity * sizeof *item);
    }
    cases->items[cases->count++] = *item;
}

/* Cells and options are set together in the fields' order, as some fields refine earlier ones. */
static bool set_fields(struct cli_case *item, const struct options *options,
                       const char *const cells[FIELD_COUNT])
{
    for (int field = 0; field < FIELD_COUNT; field++) {
        const char *text = cells && cells[field] ? cells[field] : options->fields[field];
        if (text && !case_set(item, field, text))
            return false;
    }
    return true;
}

static bool read_header(struct table *table, struct header *header)
{
    struct table_row row;
    if (!table_read(table, &row))
        return false;
    if (row.count == 0)
        return complain((struct origin){table->origin.path}, "the table is empty");
    *header = (struct header){.count = row.count};
    for (int i = 0; i < row.count; i++) {
        const char *name = row.cells[i];
        int field = header->fields[i] = *name ? field_find(name, strlen(name)) : UNNAMED;
        if (!*name)
            continue;
        if (field < 0)
            return complain(row.origin,
                            "unknown column \"%.60s\"; the first row must name the columns, "
                            "as ptxgen --help names the options",
                            name);
        if (header->has[field])
            return complain(row.origin, "the column \"%s\" appears twice", name);
        header->has[field] = true;
    }
    return true;
}

static bool fit_options_to_header(const struct options *options, const struct header *header)
{
    struct origin file = {options->cases};
    for (int i = 0; i < options->selection_count; i++)
        if (!header->has[options->selections[i].field])
            return complain(file, "--select names the column %s, which the table lacks",
                            field_name(options->selections[i].field));
    for (int field = 0; field < FIELD_COUNT; field++)
        if (options->fields[field] && header->has[field])
            complain(file, "--%s has no effect, as the table has that column", field_name(field));
    return true;
}

static bool sort_cells(const struct header *header, const struct table_row *row,
                       const char *texts[FIELD_COUNT])
{
    if (row->count != header->count)
        return complain(row->origin, "the row has %d cells, but the header has %d", row->count,
                        header->count);
    for (int i = 0; i < row->count; i++) {
        if (header->fields[i] != UNNAMED)
            texts[header->fields[i]] = row->cells[i];
        else if (*row->cells[i])
            return complain(row->origin, "column %d holds \"%.60s\", but has no name", i + 1,
                            row->cells[i]);
    }
    return true;
}

static bool is_listed(const char *text, const char *list)
{
    for (size_t length = strlen(text);; list++) {
        if (strncasecmp(list, text, length) == 0 && (list[length] == ',' || !list[length]))
            return true;
        list = strchr(list, ',');
        if (!list)
            return false;
    }
}

static bool is_selected(const struct options *options, const char *const texts[FIELD_COUNT])
{
    for (int i = 0; i < options->selection_count; i++) {
        const char *text = texts[options->selections[i].field];
        if (!text || !is_listed(text, options->selections[i].values))
            return false;
    }
    return true;
}

/* Every row must parse, and every selected one must be valid, whichever shard it falls in. */
static bool read_rows(struct cases *cases, const struct options *options,
                      const struct header *header, enum operator_kind kind, int64_t *selected)
{
    struct table_row row;
    for (int rows = 0; table_read(&cases->table, &row); rows++) {
        if (row.count == 0)
            return true;
        if (rows == MOST_ROWS)
            return complain(row.origin, "the table has more than %d rows", MOST_ROWS);
        const char *texts[FIELD_COUNT] = {0};
        struct cli_case item = case_defaults(kind);
        item.origin = row.origin;
        if (!sort_cells(header, &row, texts) || !set_fields(&item, options, texts))
            return false;
        if (!is_selected(options, texts))
            continue;
        if (!case_validate(&item))
            return false;
        if ((*selected)++ % options->shards == options->shard)
            append(cases, &item);
    }
    return false;
}

/* Unless it is named, the operator is resize if some column or option fits no other. */
static enum operator_kind operator_of(const struct options *options, const struct header *header)
{
    if (options->kind != OPERATOR_COUNT)
        return options->kind;
    for (int field = 0; field < FIELD_COUNT; field++)
        if ((header->has[field] || options->fields[field]) && !field_applies(field, OPERATOR_CONV))
            return OPERATOR_RESIZE;
    return OPERATOR_CONV;
}

static bool load_table(struct cases *cases, const struct options *options)
{
    struct header header = {0};
    int64_t selected = 0;
    if (!table_open(&cases->table, options->cases) || !read_header(&cases->table, &header))
        return false;
    /* The options are tried alone first, so that no row is blamed for a fault of theirs. */
    struct cli_case bare = case_defaults(operator_of(options, &header));
    if (!set_fields(&bare, options, NULL) || !fit_options_to_header(options, &header) ||
        !read_rows(cases, options, &header, bare.kind, &selected))
        return false;
    return selected > 0 ||
           complain((struct origin){options->cases}, "%s",
                    options->selection_count ? "no row matches --select" : "the table has no rows");
}

bool cases_load(struct cases *cases, const struct options *options)
{
    *cases = (struct cases){0};
    if (options->cases)
        return load_table(cases, options);
    struct cli_case item = case_defaults(options->kind);
    if (!set_fields(&item, options, NULL))
        return false;
    append(cases, &item);
    return case_validate(&item);
}

void cases_free(struct cases *cases)
{
    free(cases->items);
    table_close(&cases->table);
}

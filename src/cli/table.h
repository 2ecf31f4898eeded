/* Splits a delimited text file into rows of cells. It knows nothing of what they mean. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "cli/report.h"

enum { TABLE_COLUMNS = 64 };

struct table {
    char *text; /* the whole file; cells are unquoted in place */
    char *next;
    char delimiter;
    struct origin origin; /* of `next` */
};

struct table_row {
    struct origin origin;
    int count;                  /* 0 at the end of the file */
    char *cells[TABLE_COLUMNS]; /* trimmed; they live until the table is closed */
};

/* These two complain and return false if the file is not a table. */
bool table_open(struct table *table, const char *path);

/* Reads the next row that is not blank. */
bool table_read(struct table *table, struct table_row *row);

void table_close(struct table *table);

#endif

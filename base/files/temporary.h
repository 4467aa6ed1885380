/* Named files and folders that must not outlive the process, even if a signal ends it. Safe from
 * several threads. */
#ifndef BASE_FILES_TEMPORARY_H
#define BASE_FILES_TEMPORARY_H

#include <stdbool.h>

/* These fill in the XXXXXX that ends `path`, and fail with errno set. */

/* Returns the descriptor of a new file, or -1. */
int temporary_file(char *path);
bool temporary_folder(char *path);

/* Removes a file, or a folder and all that is in it. */
void temporary_remove(const char *path);
/* Lets it stay. Call it after a rename too. */
void temporary_keep(const char *path);
/* Removes them all, and refuses new ones. Safe in a signal handler. */
void temporary_remove_all(void);

#endif

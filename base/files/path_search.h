/* Finds a program as a shell does. */
#ifndef BASE_FILES_PATH_SEARCH_H
#define BASE_FILES_PATH_SEARCH_H

/* A name with a slash is its own path. Returns NULL if no folder of $PATH has an executable file of
 * that name. The caller frees the result. */
char *path_search(const char *name);

#endif

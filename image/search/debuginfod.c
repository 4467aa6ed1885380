#include "image/search/debuginfod.h"

#include "base/library.h"

#include <stdlib.h>
#include <unistd.h>

/* Declared here, so that building needs no headers of the library. */
struct debuginfod {
    void *(*begin)(void);
    void (*end)(void *client);
    int (*find[2])(void *client, const unsigned char *id, int size, char **path);
};

static const char names[] = "debuginfod_begin\0debuginfod_end\0debuginfod_find_executable\0"
                            "debuginfod_find_debuginfo\0";

char *debuginfod_fetch(const struct build_id *id, enum debuginfod_piece piece)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    struct debuginfod library;
    struct error error;
    if (!id->size || !servers || !*servers ||
        !library_load("libdebuginfod.so.1", names, &library, &error))
        return NULL;
    void *client = library.begin();
    if (!client)
        return NULL;
    char *path = NULL;
    int descriptor = library.find[piece](client, id->bytes, id->size, &path);
    library.end(client);
    if (descriptor < 0)
        return NULL;
    close(descriptor);
    return path;
}

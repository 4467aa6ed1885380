#include "image/debuginfod.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef int find_function(void *client, const unsigned char *id, int size, char **path);

/* Loaded on demand: it brings in curl and a TLS library, which would slow every start. */
static struct {
    void *(*begin)(void);
    void (*end)(void *client);
    find_function *find[2];
} library;

static void load_library(void)
{
    void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);
    if (!handle)
        return;
    library.begin = (void *(*)(void))dlsym(handle, "debuginfod_begin");
    library.end = (void (*)(void *))dlsym(handle, "debuginfod_end");
    library.find[DEBUGINFOD_EXECUTABLE] =
        (find_function *)dlsym(handle, "debuginfod_find_executable");
    library.find[DEBUGINFOD_DEBUG_FILE] =
        (find_function *)dlsym(handle, "debuginfod_find_debuginfo");
}

char *debuginfod_fetch(const struct build_id *id, enum debuginfod_piece piece)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!id->size || !servers || !*servers)
        return NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    void *client = library.begin && library.end && library.find[piece] ? library.begin() : NULL;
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

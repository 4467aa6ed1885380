#include "base/files/path_search.h"

#include "base/memory.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *path_search(const char *name)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        char *path = length ? xasprintf("%.*s/%s", length, folders, name) : xasprintf("./%s", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
        folders += length;
        if (!*folders)
            return NULL;
    }
}

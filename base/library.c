#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *file, const char *names, void *pointers, struct error *error)
{
    void *library = dlopen(file, RTLD_LAZY);
    void *function = library;
    for (char *slot = pointers; function && *names; names += strlen(names) + 1) {
        function = dlsym(library, names);
        memcpy(slot, &function, sizeof function);
        slot += sizeof function;
    }
    if (function)
        return true;
    error_format(error, "cannot load a library: %s", dlerror());
    return error_hint(error, "install the package that holds %s", file);
}

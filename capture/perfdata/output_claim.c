#include "capture/perfdata/output_claim.h"

#include "base/files/file.h"
#include "base/hash.h"
#include "base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The claim is a lock on one byte of the folder, chosen by the name. So it leaves no file behind,
 * and ends with its process. A folder takes only shared locks, so each recorder sets its own and
 * then looks for another's. */
bool output_claim(const char *path, int *descriptor, struct error *error)
{
    const char *name = file_base_name(path);
    char *folder = xasprintf("%.*s.", (int)(name - path), path);
    *descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(folder);
    struct flock own = {
        .l_type = F_RDLCK, .l_start = (off_t)(hash_bytes(name, strlen(name)) >> 2), .l_len = 1};
    struct flock other = own;
    other.l_type = F_WRLCK;
    if (*descriptor < 0 || fcntl(*descriptor, F_OFD_SETLK, &own) != 0 ||
        fcntl(*descriptor, F_OFD_GETLK, &other) != 0 || other.l_type == F_UNLCK)
        return true;
    close(*descriptor);
    *descriptor = -1;
    error_format(error, "cannot write %s: another recorder is using that name", path);
    return error_hint(error, "give -o another name, or wait for that recorder to end");
}

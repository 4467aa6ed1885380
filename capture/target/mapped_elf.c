#include "capture/target/mapped_elf.h"

#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct short_text descriptor_path(int descriptor)
{
    struct short_text path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

bool mapped_elf_adopt(struct mapped_elf *elf, int descriptor)
{
    struct error ignored;
    elf->descriptor = descriptor;
    elf->image = descriptor < 0 ? NULL : image_open(descriptor_path(descriptor).text, &ignored);
    if (!elf->image)
        mapped_elf_close(elf);
    return elf->image != NULL;
}

void mapped_elf_close(struct mapped_elf *elf)
{
    image_close(elf->image);
    if (elf->descriptor >= 0)
        close(elf->descriptor);
    *elf = (struct mapped_elf){NULL, -1};
}

/* Frees `path`. The device is not compared: overlayfs and btrfs report another one to stat. */
static bool try_path(struct mapped_elf *elf, const struct perf_mapping *mapping, char *path)
{
    const struct build_id *wanted = &mapping->build_id;
    /* O_PATH, since the process may have put a device or a FIFO there. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    free(path);
    if (handle < 0)
        return false;
    struct stat status;
    bool opened = fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
                  (wanted->size || status.st_ino == mapping->inode) &&
                  mapped_elf_adopt(elf, open(descriptor_path(handle).text, O_RDONLY | O_CLOEXEC));
    close(handle);
    if (opened && wanted->size && !build_id_equal(wanted, image_build_id(elf->image))) {
        mapped_elf_close(elf);
        return false;
    }
    return opened;
}

bool mapped_elf_open(struct mapped_elf *elf, int32_t pid, const struct perf_mapping *mapping,
                     const struct int_list *roots)
{
    const char *path = mapping->path;
    if (path[0] != '/' || path[1] == '/')
        return false;
    if (try_path(elf, mapping, xasprintf("/proc/%d/root%s", pid, path)) ||
        try_path(elf, mapping,
                 xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                           mapping->start + mapping->size)) ||
        try_path(elf, mapping, xasprintf("/proc/%d/exe", pid)))
        return true;
    for (size_t i = 0; roots && i < roots->ids.count; i++)
        if (try_path(elf, mapping, xasprintf("/proc/self/fd/%d%s", roots->ids.items[i], path)))
            return true;
    return try_path(elf, mapping, xstrdup(path));
}

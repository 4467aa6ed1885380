#include "capture/emulate/plugin/maps.h"

#include "capture/emulate/plugin/guest.h"
#include "capture/emulate/plugin/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

/* Logs the part of one line of the list that lies in the range from `start` to `end`. */
static void log_line(char *line, enum note_kind kind, uint64_t start, uint64_t end,
                     uint32_t protection)
{
    uint64_t from, to, offset, inode;
    unsigned major, minor;
    int path_start = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n", &from, &to,
               &offset, &major, &minor, &inode, &path_start) != 6)
        return;
    from -= guest.base;
    to -= guest.base;
    if (to <= start || from >= end || from > to)
        return;
    const char *path = line + path_start;
    size_t length = inode ? strcspn(path, "\n") : 0;
    struct note_map *map = log_reserve(sizeof *map + length + 1);
    if (!map)
        return;
    map->start = from > start ? from : start;
    map->size = (to < end ? to : end) - map->start;
    map->offset = inode ? offset + (map->start - from) : map->start;
    map->inode = inode;
    map->major = major;
    map->minor = minor;
    map->protection = protection;
    memcpy(map->path, path, length);
    log_commit(&map->note, kind, log_clock());
}

static void log_mappings(enum note_kind kind, uint64_t start, uint64_t end, uint32_t protection)
{
    FILE *list = fopen("/proc/thread-self/maps", "re");
    if (!list)
        return;
    char line[PATH_MAX + 256];
    while (fgets(line, sizeof line, list))
        log_line(line, kind, start, end, protection);
    fclose(list);
}

void maps_log_range(uint64_t start, uint64_t size, uint32_t protection)
{
    enum {
        PAGE = 4096
    };
    log_mappings(NOTE_MAP, start, start + (size + PAGE - 1) / PAGE * PAGE, protection);
}

void maps_log_image(uint64_t address)
{
    log_mappings(NOTE_IMAGE, address, address + 1, PROT_READ | PROT_EXEC);
}

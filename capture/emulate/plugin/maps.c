#include "capture/emulate/plugin/maps.h"

#include "capture/emulate/plugin/ask.h"
#include "capture/emulate/plugin/guest.h"
#include "capture/emulate/plugin/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAPS_PATH "/proc/thread-self/maps"

struct host_mapping {
    uint64_t start, end; /* as the guest sees them */
    uint64_t offset, inode;
    unsigned major, minor;
    const char *path;
    char line[PATH_MAX + 256];
};

/* Reads on to the next mapping that overlaps a range. `list` may be NULL. */
static bool next_mapping(FILE *list, uint64_t start, uint64_t end, struct host_mapping *mapping)
{
    while (list && fgets(mapping->line, sizeof mapping->line, list)) {
        int path_start = 0;
        mapping->line[strcspn(mapping->line, "\n")] = 0;
        if (sscanf(mapping->line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &mapping->start, &mapping->end, &mapping->offset, &mapping->major,
                   &mapping->minor, &mapping->inode, &path_start) != 6 ||
            mapping->start < guest.base)
            continue;
        mapping->start -= guest.base;
        mapping->end -= guest.base;
        mapping->path = mapping->inode ? mapping->line + path_start : "";
        if (mapping->start < end && mapping->end > start)
            return true;
    }
    return false;
}

static bool is_mapped_file(int descriptor, const struct host_mapping *mapping)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_ino == mapping->inode;
}

/* Returns the recorder's number for the file. It may be replaced as soon as the program goes on. */
static uint32_t keep_file(const struct host_mapping *mapping, int descriptor)
{
    if (!mapping->inode)
        return 0;
    if (is_mapped_file(descriptor, mapping))
        return ask_recorder(QUESTION_KEEP, descriptor).file;
    int by_path = open(mapping->path, O_PATH | O_CLOEXEC);
    if (by_path < 0)
        return 0;
    uint32_t file =
        is_mapped_file(by_path, mapping) ? ask_recorder(QUESTION_KEEP, by_path).file : 0;
    close(by_path);
    return file;
}

static void log_mappings(enum note_kind kind, uint64_t start, uint64_t end, uint32_t protection,
                         int descriptor)
{
    FILE *list = fopen(MAPS_PATH, "re");
    for (struct host_mapping mapping; next_mapping(list, start, end, &mapping);) {
        uint32_t file = keep_file(&mapping, descriptor);
        size_t path_size = strlen(mapping.path) + 1;
        struct note_map *map = log_reserve(sizeof *map + path_size);
        if (!map)
            break;
        map->start = mapping.start > start ? mapping.start : start;
        map->size = (mapping.end < end || kind == NOTE_IMAGE ? mapping.end : end) - map->start;
        map->offset = mapping.inode ? mapping.offset + (map->start - mapping.start) : map->start;
        map->inode = mapping.inode;
        map->major = mapping.major;
        map->minor = mapping.minor;
        map->protection = protection;
        map->file = file;
        memcpy(map->path, mapping.path, path_size);
        log_commit(&map->note, kind, log_clock());
    }
    if (list)
        fclose(list);
}

void maps_log_range(uint64_t start, uint64_t size, uint32_t protection, int descriptor)
{
    enum {
        PAGE = 4096
    };
    log_mappings(NOTE_MAP, start, start + (size + PAGE - 1) / PAGE * PAGE, protection, descriptor);
}

void maps_log_image(uint64_t address, int descriptor)
{
    log_mappings(NOTE_IMAGE, address, address + 1, PROT_READ | PROT_EXEC, descriptor);
}

bool maps_has_file(uint64_t address)
{
    FILE *list = fopen(MAPS_PATH, "re");
    struct host_mapping mapping;
    bool has_file = next_mapping(list, address, address + 1, &mapping) && mapping.inode;
    if (list)
        fclose(list);
    return has_file;
}

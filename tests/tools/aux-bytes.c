/* aux-bytes FILE: writes the trace in a perf.data file, without the padding that ends each AUXTRACE
 * record before the last. It fails unless each record starts where the one before it ended. */
#include "base/cursor.h"
#include "base/files/file.h"
#include "base/formats/perf_format.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    struct mapped_file file;
    struct error error;
    struct perf_file_header header;
    if (argc != 2 || !file_map(&file, argv[1], &error) || file.size < sizeof header)
        return 2;
    memcpy(&header, file.bytes, sizeof header);
    struct cursor data =
        cursor_slice(cursor_of(file.bytes, file.size), header.data.offset, header.data.size);
    struct cursor held = {0};
    uint64_t held_offset = 0;
    while (data.left) {
        struct cursor fields = data;
        uint32_t type = cursor_u32(&fields);
        cursor_u16(&fields);
        if (!cursor_take(&data, cursor_u16(&fields)).left)
            return 1;
        if (type != PERF_USER_AUXTRACE)
            continue;
        uint64_t size = cursor_u64(&fields), offset = cursor_u64(&fields);
        if (held.at && (held.left - (offset - held_offset) > 7 ||
                        fwrite(held.at, offset - held_offset, 1, stdout) != 1))
            return 1;
        held = cursor_take(&data, size);
        held_offset = offset;
    }
    return !held.at || fwrite(held.at, held.left, 1, stdout) != 1;
}

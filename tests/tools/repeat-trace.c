/* repeat-trace PERF_DATA COUNT: prints a recording that has the first AUXTRACE record of PERF_DATA
 * COUNT times over. */
#include "base/cursor.h"
#include "base/files/file.h"
#include "base/formats/perf_format.h"
#include "base/text.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    struct mapped_file file;
    struct error error;
    uint64_t count;
    struct perf_file_header header;
    if (argc != 3 || !text_parse_number(argv[2], &count) || !file_map(&file, argv[1], &error) ||
        file.size < sizeof header)
        return 2;
    memcpy(&header, file.bytes, sizeof header);

    struct cursor data =
        cursor_slice(cursor_of(file.bytes, file.size), header.data.offset, header.data.size);
    struct perf_auxtrace_record record;
    for (;; cursor_bytes(&data, record.header.size)) {
        if (data.left < sizeof record)
            return 1;
        memcpy(&record, data.at, sizeof record);
        if (record.header.type == PERF_USER_AUXTRACE)
            break;
    }
    size_t before = (size_t)(data.at - file.bytes);
    header.data.size = before - header.data.offset + count * (sizeof record + record.size);
    memset(header.features, 0, sizeof header.features);
    fwrite(&header, sizeof header, 1, stdout);
    fwrite(file.bytes + sizeof header, before - sizeof header, 1, stdout);
    for (; count; count--, record.offset += record.size) {
        fwrite(&record, sizeof record, 1, stdout);
        fwrite(data.at + sizeof record, record.size, 1, stdout);
    }
    file_unmap(&file);
    return fflush(stdout) != 0;
}

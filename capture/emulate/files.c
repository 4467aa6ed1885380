#include "capture/emulate/files.h"

const struct image *run_files_open(struct run_files *files, const char *path)
{
    size_t known = files->paths.texts.count;
    uint32_t number = string_table_intern(&files->paths, path);
    struct error ignored;
    if (number > known)
        map_set_pointer(&files->images, number, 0, image_open(path, &ignored));
    return map_get_pointer(&files->images, number, 0);
}

void run_files_free(struct run_files *files)
{
    for (size_t number = 1; number <= files->paths.texts.count; number++)
        image_close(map_get_pointer(&files->images, number, 0));
    code_store_free(files->store);
    map_free(&files->images);
    string_table_free(&files->paths);
}

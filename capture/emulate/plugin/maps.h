/* Logs which files the program's code comes from. QEMU maps them in its own process, so the host's
 * list of mappings names them. */
#ifndef CAPTURE_EMULATE_PLUGIN_MAPS_H
#define CAPTURE_EMULATE_PLUGIN_MAPS_H

#include <stdbool.h>
#include <stdint.h>

/* Logs the mappings in a range that has just become executable, and has the recorder keep their
 * files. `descriptor` is where such a file may be open, or -1. */
void maps_log_range(uint64_t start, uint64_t size, uint32_t protection, int descriptor);
/* The same for the file that QEMU loaded at `address`. */
void maps_log_image(uint64_t address, int descriptor);
/* Whether `address` is mapped from a file. */
bool maps_has_file(uint64_t address);

#endif

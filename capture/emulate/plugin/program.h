/* Chooses the file that QEMU loads: the program, or the recorder's marked copy of it. */
#ifndef CAPTURE_EMULATE_PLUGIN_PROGRAM_H
#define CAPTURE_EMULATE_PLUGIN_PROGRAM_H

/* Call it before QEMU loads `file`. Returns a descriptor of what will run, or -1. Close that before
 * the program can see it. */
int program_prepare(const char *file);

#endif
